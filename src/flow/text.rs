//! One statement, parsed once however many versions of its script there are.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;

use crate::syntax::ast::{Tree, qualified};
use crate::syntax::definition::Definition;
use crate::syntax::references::Parts;
use crate::syntax::token::{Kind, significant, spelled};
use crate::syntax::{Span, edit, parse, quote};

const MOST_REMEMBERED: usize = 20_000;

pub struct Text {
    pub sql: String,
    pub tree: Option<Tree>,
    pub definition: Option<Definition>,
    /// Every name and keyword in it.
    pub words: HashSet<String>,
    /// It stays the same through changes of layout and case.
    pub print: u64,
    pub pieces: Vec<Piece>,
    names: Vec<Vec<String>>,
}

/// A subquery or whole query that reads no CTE from outside itself.
pub struct Piece {
    pub span: Span,
    pub print: u64,
    pub names: Vec<Vec<String>>,
}

pub fn print_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Computes a value once for each key, until there are too many.
pub fn remembered<V: Clone>(known: &RefCell<HashMap<u64, V>>, key: u64, compute: impl FnOnce() -> V) -> V {
    let mut known = known.borrow_mut();
    if known.len() > MOST_REMEMBERED {
        known.clear();
    }
    known.entry(key).or_insert_with(compute).clone()
}

impl Text {
    pub fn of(sql: &str) -> Arc<Text> {
        thread_local! {
            static KNOWN: RefCell<HashMap<u64, Arc<Text>>> = RefCell::default();
        }
        KNOWN.with(|known| remembered(known, print_of(sql), || Arc::new(Text::new(sql))))
    }

    fn new(sql: &str) -> Text {
        let definition = parse::definition(sql);
        let is_query = definition.as_ref().is_none_or(|own| matches!(own, Definition::Table(own) if own.has_query));
        let tree = is_query.then(|| parse::statement(sql).ok()).flatten();
        let parts = tree.as_ref().map(Parts::of).unwrap_or_default();
        let piece = |span: Span| {
            let within = parts.references.iter().filter(|own| span.contains(own.source.relation_span));
            let is_closed = within.clone().all(|own| own.cte.is_none_or(|cte| span.contains(cte.span)));
            let names = within.filter(|own| own.cte.is_none()).map(|own| own.name.to_vec()).collect_vec();
            (is_closed && !names.is_empty()).then(|| Piece { span, print: print_of(spelled(span.of(sql))), names })
        };
        let whole = tree.iter().filter(|tree| tree.change.is_none()).flat_map(|tree| &tree.branches);
        let spans = whole.map(|branch| &branch.query).chain(parts.subqueries.iter().copied()).map(|query| query.span);
        let words = significant(sql).filter(|token| matches!(token.kind, Kind::Word | Kind::QuotedName));
        Text {
            sql: sql.to_owned(),
            words: words.map(|token| quote::bare(token.text)).collect(),
            print: print_of(spelled(sql)),
            pieces: spans.filter_map(piece).collect(),
            names: parts.tables().map(|reference| reference.name.to_vec()).unique().collect(),
            definition,
            tree,
        }
    }

    pub fn parts(&self) -> Parts<'_> {
        self.tree.as_ref().map(Parts::of).unwrap_or_default()
    }

    /// The tables and views that it names in a FROM.
    pub fn tables(&self, database: &str) -> impl Iterator<Item = String> {
        self.names.iter().map(move |name| qualified(name, database))
    }

    /// Its SQL with each table's database spelled out, so that it means the same wherever it runs.
    pub fn qualified(&self, database: &str) -> String {
        let parts = self.parts();
        let tables = parts.tables().unique_by(|own| own.source.relation_span);
        let edits = tables.map(|own| own.replaced(&self.sql, &quote::table(&qualified(own.name, database))));
        edit::apply(&self.sql, &edits.collect_vec()).unwrap_or_else(|| self.sql.clone())
    }

    /// For a statement that the parser could not follow: the names that stand where a target would.
    pub fn likely_targets(&self, database: &str) -> Vec<String> {
        let tokens = significant(&self.sql).collect_vec();
        let opens = tokens.iter().tuple_windows().positions(|(first, second)| {
            first.is_any(&["into", "overwrite"]) && !second.is_any(&["table", "local", "directory"])
                || first.is("table")
                || first.is("update") && !second.is("set")
                || first.is("from") && tokens[0].is("delete") && first.span == tokens[1].span
        });
        let name = |at: usize| match &tokens[at + 1..] {
            [database, dot, table, ..] if dot.is(".") => [database, table].map(|own| quote::bare(own.text)).join("."),
            rest => format!("{database}.{}", quote::bare(rest[0].text)),
        };
        opens.map(name).collect()
    }
}
