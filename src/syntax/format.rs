//! Lays a statement out anew. Only white space changes.

use itertools::Itertools;
use sqlformat::{FormatOptions, QueryParams};

use super::token::{Kind, Token, tokens};

const STAND_IN: &str = "hivetune_token_";

fn words(text: &str) -> impl Iterator<Item = Token<'_>> {
    tokens(text).filter(|token| token.kind != Kind::Space)
}

/// `None` if more than white space would change.
pub fn formatted(sql: &str) -> Option<String> {
    // The formatter knows other dialects, and would take Hive's own kinds of token apart.
    let is_hives_own = |token: &Token| {
        matches!(token.kind, Kind::Variable | Kind::String | Kind::QuotedName | Kind::Number | Kind::Hint)
    };
    let hidden = tokens(sql).filter(is_hives_own).collect_vec();
    let mut numbers = 0..;
    let plain: String = tokens(sql)
        .map(|token| {
            if is_hives_own(&token) {
                format!("{STAND_IN}{}_", numbers.next().unwrap_or(0))
            } else {
                token.text.to_owned()
            }
        })
        .collect();
    let options = FormatOptions {
        joins_as_top_level: true,
        max_inline_top_level: Some(100),
        max_inline_arguments: Some(80),
        max_inline_block: 80,
        ..FormatOptions::default()
    };
    let laid_out = sqlformat::format(&plain, &QueryParams::None, &options);
    let mut pieces = laid_out.split(STAND_IN);
    let mut whole = pieces.next()?.to_owned();
    for (piece, token) in pieces.zip(&hidden) {
        whole.extend([token.text, piece.split_once('_')?.1]);
    }
    // A variable is pasted into its neighbours, so the spaces around it count.
    let touches = |text: &str| {
        let is_glued = |a: &Token, b: &Token| {
            [a.kind, b.kind].contains(&Kind::Variable)
                && [a, b].iter().all(|own| own.kind != Kind::Space && own.kind != Kind::Symbol)
        };
        tokens(text).tuple_windows().filter(|(a, b)| is_glued(a, b)).count()
    };
    let spelling = |text| words(text).map(|token| token.text.trim_end()).collect_vec();
    (spelling(sql) == spelling(&whole) && touches(sql) == touches(&whole)).then(|| whole.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clauses_get_their_lines_and_hives_own_tokens_stay() {
        let sql =
            "select a,'it\\'s  ;' from t_${day} t join u on t.k<=>u.k -- why\nwhere b>1L and c in(1,2) group by a";
        let expected = "select a, 'it\\'s  ;'\nfrom t_${day} t\njoin u on t.k <=> u.k -- why\nwhere b > 1L and c in (1, 2)\ngroup by a";
        assert_eq!(formatted(sql).as_deref(), Some(expected));
    }
}
