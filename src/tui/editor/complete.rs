//! Completes the names of databases, tables and columns. No IO: it says what to look up.

use std::collections::HashMap;

use itertools::Itertools;

use super::highlight::KEYWORDS;
use crate::engine::commands::Lookup;
use crate::syntax::quote;
use crate::syntax::token::{Kind, Token, is_word, significant};

pub type Dictionary = HashMap<Lookup, Vec<String>>;

#[derive(Debug, Default)]
pub struct Suggestions {
    /// How many characters before the cursor a choice replaces.
    pub typed: usize,
    pub choices: Vec<String>,
    pub selected: usize,
    pub missing: Vec<Lookup>,
}

pub fn suggest(text: &str, cursor: usize, database: &str, dictionary: &Dictionary) -> Suggestions {
    let stem = text[..cursor].trim_end_matches(is_word);
    let typed = text[stem.len()..cursor].to_lowercase();
    let before: Vec<Token> = significant(stem).collect();
    let statement_start = before.iter().rfind(|token| token.is(";")).map_or(0, |token| token.span.end);
    let statement: Vec<Token> = significant(&text[statement_start..]).take_while(|token| !token.is(";")).collect();
    let tables = tables_named(&statement, database);
    let (lookups, keywords) = match before.as_slice() {
        [.., opener, owner, dot] if dot.is(".") && opener.is_any(&TABLE_OPENERS) => {
            (vec![Lookup::Tables(name(owner))], "")
        }
        [.., owner, dot] if dot.is(".") => match tables.iter().find(|(alias, _)| *alias == name(owner)) {
            Some((_, table)) => (vec![Lookup::Columns(table.clone())], ""),
            None => (vec![Lookup::Tables(name(owner))], ""),
        },
        [.., opener] if opener.is("use") => (vec![Lookup::Databases], ""),
        [.., opener] if opener.is_any(&TABLE_OPENERS) => {
            (vec![Lookup::Tables(database.to_owned()), Lookup::Databases], "")
        }
        _ => (tables.into_iter().map(|(_, table)| Lookup::Columns(table)).unique().collect(), KEYWORDS),
    };
    let names = lookups.iter().filter_map(|lookup| dictionary.get(lookup)).flatten();
    let names = names.filter(|name| name.starts_with(&typed)).map(|name| quote::name(name));
    let keywords = keywords.split(' ').filter(|word| !typed.is_empty() && word.starts_with(&typed));
    Suggestions {
        choices: names.chain(keywords.map(str::to_uppercase)).unique().collect(),
        typed: typed.len(),
        selected: 0,
        missing: lookups.iter().filter(|lookup| !dictionary.contains_key(lookup)).cloned().collect(),
    }
}

const TABLE_OPENERS: [&str; 4] = ["from", "join", "table", "into"];

fn name(token: &Token) -> String {
    crate::syntax::quote::bare(token.text)
}

/// Each table with the name that it goes by. From tokens, since a query being typed does not parse.
fn tables_named(tokens: &[Token], database: &str) -> Vec<(String, String)> {
    let is_name = |token: &Token| {
        token.kind == Kind::QuotedName || (token.kind == Kind::Word && !KEYWORDS.split(' ').any(|word| token.is(word)))
    };
    let mut in_from = false;
    let named = |(index, token): (usize, &Token)| {
        in_from = token.is_any(&["from", "join"]) || (in_from && !token.is_any(&["select", "where", "on", "by", "("]));
        if !in_from || !token.is_any(&["from", "join", ","]) {
            return None;
        }
        let (database, table, rest) = match &tokens[index + 1..] {
            [database, dot, table, rest @ ..] if dot.is(".") && is_name(table) => (name(database), name(table), rest),
            [table, rest @ ..] if is_name(table) => (database.to_owned(), name(table), rest),
            _ => return None,
        };
        let alias = rest.iter().find(|token| !token.is("as")).filter(|token| is_name(token));
        Some((alias.map_or(table.clone(), name), format!("{database}.{table}")))
    };
    tokens.iter().enumerate().filter_map(named).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_bar(text: &str) -> Suggestions {
        let names = |list: &str| list.split(' ').map(str::to_owned).collect();
        let dictionary = Dictionary::from([
            (Lookup::Tables("web".into()), names("hits hosts")),
            (Lookup::Columns("web.hits".into()), names("url user when_seen")),
        ]);
        suggest(&text.replace('|', ""), text.find('|').unwrap(), "web", &dictionary)
    }

    #[test]
    fn names_follow_from_where_the_cursor_stands() {
        assert_eq!(at_bar("SELECT h.U| FROM Hits AS h").choices, ["url", "`user`"]);
        assert_eq!(at_bar("SELECT whe| FROM x, web.hits").choices, ["when_seen", "WHEN", "WHERE"]);
        assert_eq!(at_bar("SELECT 'é' FROM web.ho|").choices, ["hosts"]);
        assert_eq!(at_bar("SELECT 1 FROM hits; SELECT ur| FROM a.b").missing, [Lookup::Columns("a.b".into())]);
    }
}
