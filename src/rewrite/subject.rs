//! What a rewrite works on: a case, with its statement bound.

use std::cell::{LazyCell, RefCell};
use std::collections::HashMap;

use itertools::Itertools;

use super::trees::{LazyTrees, Trees};
use crate::catalog::calendar::Calendar;
use crate::catalog::{Column, Table};
use crate::evidence::Case;
use crate::evidence::probe::{Coverage, Probe, ProbeResult};
use crate::query::spot::{add_to_where, prefix, wrap_source};
use crate::query::{Query, Scalar, Texts, Traced};
use crate::syntax::ast::Tree;
use crate::syntax::edit::{self, Edit};
use crate::syntax::script::{Script, Statement};
use crate::syntax::style::Style;
use crate::syntax::token::{Kind, tokens};
use crate::syntax::{Span, layout};

pub struct Subject<'a> {
    pub case: &'a Case,
    /// The whole script. It is the case's own, unless a rewrite works in several steps.
    pub text: &'a str,
    pub script: &'a Script,
    /// `None` for a plan that came without its SQL.
    pub statement: Option<&'a Statement>,
    /// `None` where the parser could not follow.
    pub tree: Option<&'a Tree>,
    pub query: &'a Query<'a>,
    /// By table. Finding one reads every partition's name, so it is done once.
    pub calendars: HashMap<&'a str, Calendar<'a>>,
    /// By scan: the parts of WHERE, ON or HAVING that mention its partition columns, each with its block.
    partition_conditions: HashMap<usize, Vec<(usize, &'a Scalar<'a>)>>,
    pub(super) lazy_trees: &'a dyn LazyTrees,
    asked: RefCell<Vec<Probe>>,
    pub(super) declined: RefCell<Vec<super::Declined>>,
}

impl<'a> Subject<'a> {
    /// Binds a case's statement for as long as `work` takes.
    pub fn with<T>(case: &Case, work: impl FnOnce(&Subject) -> T) -> T {
        Subject::bind(case, &case.script, &case.parsed_script(), |mut subject| {
            let tables = subject.case.tables.iter();
            subject.calendars =
                tables.filter_map(|(name, table)| Some((name.as_str(), Calendar::of(table)?))).collect();
            subject.partition_conditions = subject.conditions_by_scan();
            work(&subject)
        })
    }

    /// Binds an edited script for a further step of a rewrite. The plan stays that of the case.
    pub(super) fn after<T>(&self, script: &str, work: impl FnOnce(&Subject) -> T) -> T {
        Subject::bind(self.case, script, &self.read(script), |subject| {
            let outcome = work(&subject);
            self.asked.borrow_mut().extend(subject.take_asked());
            outcome
        })
    }

    pub(super) fn read(&self, edited: &str) -> Script {
        self.script.edited(self.text, edited, &self.case.variables)
    }

    fn bind<T>(case: &Case, text: &str, script: &Script, work: impl FnOnce(Subject) -> T) -> T {
        let statement = script.queries().nth(case.query);
        let texts = Texts::new(statement.map_or("", |statement| &statement.sql.text), &case.tables);
        let (query, tree) = (&Query::new(&texts, &case.environment()), texts.tree.as_ref());
        let lazy_trees = &LazyCell::new(|| Trees::of(case, (text, script), statement, &texts, query));
        let (calendars, partition_conditions, asked, declined) = Default::default();
        work(Subject {
            case,
            text,
            script,
            statement,
            tree,
            query,
            calendars,
            partition_conditions,
            lazy_trees,
            asked,
            declined,
        })
    }

    /// The probe's result if it has run. Either way the engine learns that it is wanted.
    pub fn ask(&self, probe: &Probe) -> Option<&'a ProbeResult> {
        self.asked.borrow_mut().push(probe.clone());
        self.case.answer_to(probe)
    }

    /// The same, unless the probe has read only a part of the table.
    pub fn ask_of_all_rows(&self, probe: &Probe) -> Option<&'a ProbeResult> {
        self.ask(probe).filter(|result| result.coverage == Coverage::Complete)
    }

    pub fn take_asked(&self) -> Vec<Probe> {
        self.asked.take()
    }

    pub fn table_of(&self, scan: usize) -> Option<&'a Table> {
        self.case.tables.get(&self.query.scans[scan].table)
    }

    /// The SQL of the filters that a scan's rows have to pass, for a probe that should see the same rows.
    pub fn filters_as_sql(&self, scan: usize) -> Vec<String> {
        self.query.filters_on(scan).iter().map(|filter| filter.sql.clone()).unique().collect()
    }

    /// The scan and the table's column that an expression of a block is, unchanged.
    pub fn base_column(&self, block: usize, value: &Scalar<'a>) -> Option<(usize, &'a Column)> {
        let traced = self.query.trace(block, value.unwrapped()).into_iter().exactly_one().ok()?;
        let name = traced.value.name().filter(|_| !traced.path.partial && traced.value.column().is_some())?;
        Some((traced.scan, self.table_of(traced.scan)?.column(name)?))
    }

    /// Whether an expression over a scan reads one of its partition columns.
    pub fn reads_partition_column(&self, traced: &Traced) -> bool {
        let mut names = traced.value.columns().filter_map(Scalar::name);
        self.table_of(traced.scan).is_some_and(|table| names.any(|name| table.is_partition_column(name)))
    }

    /// The scans whose partition columns an expression of a block mentions.
    fn scans_mentioned(&self, block: usize, value: &Scalar<'a>) -> Vec<usize> {
        let traced = value.columns().flat_map(|column| self.query.trace(block, column));
        traced.filter(|traced| self.reads_partition_column(traced)).map(|traced| traced.scan).unique().collect()
    }

    pub fn mentions_partition(&self, block: usize, value: &Scalar<'a>, scan: usize) -> bool {
        self.scans_mentioned(block, value).contains(&scan)
    }

    pub fn partition_conditions(&self, scan: usize) -> &[(usize, &'a Scalar<'a>)] {
        self.partition_conditions.get(&scan).map_or(&[], Vec::as_slice)
    }

    fn conditions_by_scan(&self) -> HashMap<usize, Vec<(usize, &'a Scalar<'a>)>> {
        let all = self.query.blocks.iter().enumerate().flat_map(|(index, block)| {
            let on = (0..block.inputs.len()).flat_map(|source| block.conjuncts_of_join(source));
            block.conjuncts().into_iter().chain(on).chain(&block.having).map(move |conjunct| (index, conjunct))
        });
        let by_scan = |(block, conjunct)| {
            self.scans_mentioned(block, conjunct).into_iter().map(move |scan| (scan, (block, conjunct)))
        };
        all.flat_map(by_scan).into_group_map()
    }

    /// A span of the statement as the user wrote it, with its comments and variables. Copy text from here into an edit.
    pub fn written(&self, span: Span) -> Option<&'a str> {
        Some(self.statement?.sql.to_script(span)?.of(self.text))
    }

    /// The user's text for a span, after some edits within it, as it would stand at the start of a line.
    pub fn copy(&self, span: Span, edits: &[Edit]) -> Option<String> {
        let sql = &self.statement?.sql;
        let whole = sql.to_script(span)?;
        let relative = |edit: &Edit| {
            let place = sql.to_script(edit.span)?;
            Some(Edit::replace(Span::new(place.start - whole.start, place.end - whole.start), &edit.text))
        };
        let edited = edit::apply(whole.of(self.text), &edits.iter().map(relative).collect::<Option<Vec<_>>>()?)?;
        Some(layout::dedented(&edited, edit::indent_at(self.text, whole.start)))
    }

    /// The script after edits whose spans are the statement's. `None` if one would cut a variable's value.
    pub fn edited(&self, edits: impl IntoIterator<Item = Edit>) -> Option<String> {
        let script = edit::apply(self.text, &self.edits_in(self.statement?, edits)?)?;
        // The SELECT of an UPDATE, DELETE or MERGE is put together from parts that can't all take a SELECT's edits.
        let Some(tree) = self.tree.filter(|tree| tree.change.is_some()) else { return Some(script) };
        let changed = self.read(&script).queries().nth(self.case.query)?.sql.text.clone();
        (crate::syntax::parse::statement(&changed).ok()?.actions() == tree.actions()).then_some(script)
    }

    /// Edits of any of the script's statements, as edits of the script.
    pub fn edits_in(&self, statement: &Statement, edits: impl IntoIterator<Item = Edit>) -> Option<Vec<Edit>> {
        let (sql, style) = (&statement.sql, Style::of(&statement.sql.text));
        let in_script = edits.into_iter().map(|edit| {
            Some(Edit::replace(sql.to_script(edit.span)?, style.apply(&self.case.in_users_names(&edit.text))))
        });
        let mut edits = in_script.collect::<Option<Vec<_>>>()?;
        // The statement's text has blanks for comments, so an edit may cover one unawares.
        let bare = edit::apply(self.text, &edits)?;
        for edit in &mut edits {
            let lost = tokens(edit.span.of(self.text))
                .filter(|token| token.kind == Kind::Comment && !bare.contains(token.text));
            let next_line = format!("\n{}", edit::indent_at(self.text, edit.span.start));
            let gap = |comment: &str| if comment.starts_with("--") { next_line.as_str() } else { " " };
            edit.text.insert_str(0, &lost.map(|comment| format!(" {}{}", comment.text, gap(comment.text))).join(""));
        }
        Some(edits)
    }

    /// Makes a scan skip the rows that fail some conditions. `conditions` is given the prefix for the scan's columns.
    pub fn restrict_scan(&self, scan: usize, conditions: impl Fn(&str) -> Vec<String>) -> Option<Vec<Edit>> {
        let scan = &self.query.scans[scan];
        let block = Some(&self.query.blocks[scan.block]).filter(|block| block.is_editable)?;
        if !block.where_filters(scan.source) {
            let filter = format!(" WHERE {})", conditions("").join(" AND "));
            return Some(wrap_source(block, scan.source, "(SELECT * FROM ", &filter));
        }
        add_to_where(block, &conditions(&prefix(block, scan.source)))
    }
}
