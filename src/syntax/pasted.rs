//! SQL as it comes out of a ticket or a terminal.

use super::token::{Kind, significant, tokens};
use crate::text::{is_among, pattern};

const OPENERS: &str =
    "select with from insert create set use drop add explain merge update delete alter analyze show describe desc (";
const FENCES: [&str; 4] = ["```", "~~~", "{code", "{noformat"];

fn opens_sql(text: &str) -> bool {
    significant(text).next().is_some_and(|first| is_among(OPENERS, &first.text.to_lowercase()))
}

/// The SQL of a text that has it in Markdown's fences, or after Beeline's prompts. All else becomes a comment, so that
/// nothing is lost and each line keeps its number. `None` if the text has neither.
pub fn sql_in(text: &str) -> Option<String> {
    static PROMPT: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        pattern(r"^\s*(?:\d+: jdbc:[^>]*>|beeline>|hive(?: \(\w+\))?>|((?:\. ?){3,}\s*\w*>)) ?")
    });
    let is_fence = |line: &str| FENCES.iter().any(|fence| line.trim_start().starts_with(fence));
    let starts =
        text.split_inclusive('\n').scan(0, |end, line| Some((std::mem::replace(end, *end + line.len()), line)));
    let (first, _) = starts.into_iter().find(|(_, line)| is_fence(line) || PROMPT.is_match(line))?;
    let mut holders = tokens(text).filter(|token| matches!(token.kind, Kind::Comment | Kind::String));
    if opens_sql(text) && holders.any(|token| token.span.start < first && first < token.span.end) {
        return None;
    }
    let comment = |line: &str| if line.trim().is_empty() { line.to_owned() } else { format!("-- {line}") };
    let (mut rest, mut lines, mut has_sql) = (text, Vec::new(), false);
    // Within a fence: whether it holds SQL.
    let (mut fenced, mut is_typing) = (None, false);
    while let Some(line) = rest.split_inclusive('\n').next() {
        rest = &rest[line.len()..];
        // Hive's own client goes on with a bare `>`.
        let going_on = line.trim_start().strip_prefix('>').filter(|_| is_typing).map(|own| line.len() - own.len());
        let typed = PROMPT.find(line).map(|prompt| prompt.end()).or(going_on);
        is_typing = typed.is_some() && !line.trim_end().ends_with(';');
        has_sql |= typed.is_some_and(|start| opens_sql(&line[start..])) || fenced == Some(true);
        lines.push(match typed {
            Some(start) => line[start..].to_owned(),
            None if is_fence(line) => {
                let ended = fenced.take();
                fenced = ended.is_none().then(|| opens_sql(rest));
                format!("{}{}", if ended == Some(true) { "; " } else { "" }, comment(line))
            }
            None if fenced == Some(true) => line.to_owned(),
            None => comment(line),
        });
    }
    has_sql.then(|| lines.concat())
}

#[cfg(test)]
mod tests {
    use super::super::script::Script;
    use super::super::token::squeeze;
    use super::*;

    fn statements(text: &str) -> Vec<String> {
        let sql = sql_in(text).unwrap();
        assert_eq!(sql.lines().count(), text.lines().count());
        Script::new(&sql, &Default::default()).statements.iter().map(|own| squeeze(&own.sql.text)).collect()
    }

    #[test]
    fn fences_and_prompts_come_off() {
        let ticket = "It's slow:\n```sql\nSELECT `a`\nFROM t\n```\nand\n```\nStage-0\n```\n~~~\nselect 2;\n~~~\n";
        assert_eq!(statements(ticket), ["SELECT `a` FROM t", "select 2"]);
        let beeline = "0: jdbc:hive2://h:10000/> SELECT a\n. . . . . . . . . . . .> FROM t;\n| a |\n1 row selected\n";
        assert_eq!(statements(beeline), ["SELECT a FROM t"]);
        assert_eq!(
            statements("hive (db)> select a\n         > from t where a\n         > > 1;\nOK\n"),
            ["select a from t where a > 1"]
        );
    }

    #[test]
    fn sql_that_only_quotes_them_stays_as_it_is() {
        for sql in ["SELECT 1", "SELECT 1 /*\n```\nselect 2\n```\n*/", "SELECT '\nhive> select 2'", "```\nStage-0\n```"]
        {
            assert_eq!(sql_in(sql), None);
        }
    }
}
