//! Names and values, written so that Hive reads them as nothing else.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::token::{Kind, is_word, tokens};
use super::types::Type;
use crate::text;

/// Words that Hive, in some version, does not take as a bare name.
const RESERVED: &str = "all alter and any application array as authorization between bigint binary boolean both by \
    cache case cast char column commit compactionid conf connector constraint create cross cube current current_date \
    current_timestamp cursor database date dayofweek ddl decimal delete describe distinct double drop else end \
    except exchange exists extended external extract false fetch float floor following for force foreign from full \
    function grant group grouping having if import in inner insert int integer intersect interval into is join \
    lateral leading left less like local macro map merge minus more none not null numeric of on only or order out \
    outer over partialscan partition percent pkfk_join precision preceding prepare preserve primary procedure \
    qualify range reads real reduce references regexp revoke right rlike rollback rollup row rows select set \
    smallint some start sync table tablesample then time timestamp to trailing transform trigger true truncate \
    unbounded union unique uniquejoin update user using utc_timestamp values varchar views when where window with";

/// A column, table or alias, in backticks unless it is plain.
pub fn name(name: &str) -> String {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(is_word)
        && !WORDS.contains(name.to_ascii_lowercase().as_str());
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// A name as written, as Hive keeps it.
pub fn bare(written: &str) -> String {
    let quoted = written.strip_prefix('`').map(|rest| rest.strip_suffix('`').unwrap_or(rest).replace("``", "`"));
    quoted.as_deref().unwrap_or(written).to_lowercase()
}

/// `database.table`. Hive allows no dot within either part.
pub fn table(qualified: &str) -> String {
    qualified.splitn(2, '.').map(name).collect::<Vec<_>>().join(".")
}

/// A string literal that also survives variable substitution and Beeline's splitting.
pub fn string(value: &str) -> String {
    let mut literal = String::from("'");
    for c in value.chars() {
        match c {
            '\'' | '\\' => literal.extend(['\\', c]),
            _ if c == '$' || c == ';' || text::is_unsafe(c) => literal.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => literal.push(c),
        }
    }
    literal + "'"
}

/// A script that means the same with no control character in it, such as the Ctrl+A that parts Hive's fields.
pub fn printable_script(script: &str) -> String {
    let mut printable = String::new();
    for token in tokens(script) {
        let mut escaped = false;
        for c in token.text.chars() {
            match c {
                _ if c == '\n' || c == '\t' || !text::is_unsafe(c) => printable.push(c),
                _ if token.kind == Kind::Space => printable.push(' '),
                _ => printable += &format!("{}u{:04x}", if escaped { "" } else { "\\" }, u32::from(c)),
            }
            escaped = c == '\\' && !escaped;
        }
    }
    printable
}

/// A value that Hive printed, as a literal of its type.
pub fn literal(value: &str, data_type: &Type) -> String {
    match data_type {
        _ if data_type.is_integer() && value.parse::<i64>().is_ok() => value.to_owned(),
        _ if data_type.is_text() || data_type.is_complex() || *data_type == Type::Unknown => string(value),
        _ => format!("CAST({} AS {})", string(value), data_type.declaration()),
    }
}

/// The value of a string token.
pub fn unquote(literal: &str) -> String {
    let mut inner = literal.chars();
    inner.next();
    inner.next_back();
    let mut value = String::new();
    while let Some(c) = inner.next() {
        if c != '\\' {
            value.push(c);
            continue;
        }
        let code = |digits: std::ops::Range<usize>, radix| {
            char::from_u32(u32::from_str_radix(inner.as_str().get(digits)?, radix).ok()?)
        };
        let (escaped, length) = match inner.as_str().chars().next() {
            Some('u') => code(1..5, 16).map_or(('u', 1), |c| (c, 5)),
            Some('0' | '1') if let Some(c) = code(0..3, 8) => (c, 3),
            Some('n') => ('\n', 1),
            Some('t') => ('\t', 1),
            Some('r') => ('\r', 1),
            // These keep their backslash, for LIKE.
            Some('%' | '_') | None => ('\\', 0),
            Some(other) => (other, 1),
        };
        value.push(escaped);
        inner.by_ref().take(length).for_each(drop);
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable_script("split(a,\x0c'\x01\\\x02\\\\\x03')\n"), "split(a, '\\u0001\\u0002\\\\\\u0003')\n");
    }

    #[test]
    fn odd_names_get_backticks() {
        assert_eq!(["dt", "date", "_c0", "a`b c"].map(name), ["dt", "`date`", "`_c0`", "`a``b c`"]);
        assert_eq!(table("default.order"), "default.`order`");
    }

    #[test]
    fn a_value_of_a_number_column_is_quoted_unless_it_is_a_number() {
        assert_eq!(literal("-7", &Type::BigInt), "-7");
        assert_eq!(literal("1 OR 1", &Type::Int), "CAST('1 OR 1' AS int)");
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn any_string_stays_one_literal(value in r"[a%_u0'\\$\{;\n\x1bé]{0,12}") {
            let literal = string(&value);
            assert_eq!(tokens(&literal).map(|token| token.kind).collect::<Vec<_>>(), [Kind::String]);
            assert!(!literal.contains(['$', ';', '\x1b']));
            assert_eq!(unquote(&literal), value);
        }
    }
}
