//! Finds credentials in scripts and in Hive's output, by the names that they stand under. No IO.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::sql::edit::{self, Edit};
use crate::sql::script::Script;
use crate::sql::token::{Kind, significant};
use crate::sql::variables::Variables;
use crate::sql::{Span, quote};
use crate::text::pattern;

pub const HIDDEN: &str = "hidden";
/// A shorter value, such as `false`, stands in many places where it is no secret.
const SHORTEST_TRACED: usize = 6;

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)password|passwd|pwd|secret|token|credential|jaas|jdbc\.url|(?:access|account|api|private)[._-]?key")
});
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://([^\s/:@'"]+):([^\s@'"]+)@"#));

pub fn is_secret(name: &str) -> bool {
    SECRET_NAME.is_match(name)
}

/// Where a script holds a credential, with the name that it goes by: a SET, a table property, a URL or `!connect`.
fn places(script: &str) -> Vec<(String, Span)> {
    let mut places = Vec::new();
    for statement in Script::as_written(script, &Variables::new()).statements {
        let (written, start) = (statement.span.of(script), statement.span.start);
        let mut add =
            |name: &str, from: usize, to: usize| places.push((name.to_owned(), Span::new(start + from, start + to)));
        if let Some(((key, _), sign)) = statement.assignment().filter(|(key, _)| is_secret(key)).zip(written.find('='))
        {
            add(key, sign + 1, written.len());
        } else if let Some(command) = ["!connect ", "!c "].iter().find(|command| written.starts_with(*command)) {
            add("!connect", command.len(), written.len());
        } else {
            for (name, sign, value) in significant(written).tuple_windows() {
                if [name.kind, value.kind] == [Kind::String; 2]
                    && sign.is("=")
                    && is_secret(name.text)
                    && value.text.len() > 2
                {
                    add(
                        &quote::unquote(name.text),
                        value.span.start + 1,
                        value.span.start + value.text.floor_char_boundary(value.text.len() - 1),
                    );
                }
            }
            for url in URL_PASSWORD.captures_iter(written) {
                url.get(2).into_iter().for_each(|password| add(&url[1], password.start(), password.end()));
            }
        }
    }
    places.sort_by_key(|(_, span)| *span);
    // A secret property's value may be such a URL.
    places.dedup_by(|(_, later), (_, earlier)| later.start < earlier.end);
    places
}

pub fn hidden_in_script(script: &str) -> String {
    let edits = places(script).into_iter().map(|(_, span)| Edit::replace(span, HIDDEN));
    edit::apply(script, &edits.collect_vec()).unwrap_or_default()
}

/// The names whose values were taken out.
pub fn missing_from(script: &str) -> Vec<String> {
    places(script).into_iter().filter(|(_, span)| span.of(script) == HIDDEN).map(|(name, _)| name).unique().collect()
}

/// Puts back the values that another copy of the script still has.
pub fn restored(script: &str, whole: &str) -> String {
    let mut known = places(whole);
    let restore = |(name, span): (String, Span)| {
        let (_, value) = known.remove(known.iter().position(|(other, _)| *other == name)?);
        (span.of(script) == HIDDEN).then(|| Edit::replace(span, value.of(whole)))
    };
    let edits = places(script).into_iter().filter_map(restore).collect_vec();
    edit::apply(script, &edits).unwrap_or_else(|| script.to_owned())
}

/// The credentials themselves, which substitution carries into statements, plans and probes.
pub fn values(script: &str, variables: &Variables) -> Vec<String> {
    let written = places(script).into_iter().map(|(_, span)| span.of(script));
    let given = variables.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.as_str());
    let bare = written.chain(given).map(|value| value.trim().trim_matches(['\'', '"']));
    bare.filter(|value| value.len() >= SHORTEST_TRACED && *value != HIDDEN).map(str::to_owned).collect()
}

pub fn without_values(text: &str, values: &[String]) -> String {
    values.iter().fold(text.to_owned(), |text, value| text.replace(value, HIDDEN))
}

/// JDBC and Kafka tables keep their credentials among their parameters.
pub fn hidden_in_output(text: &str) -> String {
    let line = |line: &str| match line
        .split_whitespace()
        .next()
        .filter(|name| name.contains('.') && is_secret(name) && line.starts_with([' ', '\t']))
    {
        Some(name) => format!("\t{name}\t(hidden)\n"),
        None if line.starts_with('{') && is_secret(line) => "(JSON, not shown: it may hold a credential)\n".to_owned(),
        None => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRIPT: &str = "!connect jdbc:hive2://h me first1\nSET fs.azure.account.key.a=second;\nSET hivevar:db_pwd = 'third3';\n\
        ADD JAR s3a://id:fourth@bucket/x.jar;\nCREATE TABLE t (a int) TBLPROPERTIES ('x.jdbc.url'='a://b:fifth5@c', 'k'='v');\nSELECT 1";

    #[test]
    fn credentials_are_taken_out_and_put_back() {
        let hidden = hidden_in_script(SCRIPT);
        assert_eq!(
            hidden,
            "!connect hidden\nSET fs.azure.account.key.a=hidden;\nSET hivevar:db_pwd =hidden;\n\
            ADD JAR s3a://id:hidden@bucket/x.jar;\nCREATE TABLE t (a int) TBLPROPERTIES ('x.jdbc.url'='hidden', 'k'='v');\nSELECT 1"
        );
        assert_eq!(missing_from(&hidden).len(), 5);
        assert_eq!(restored(&format!("-- edited\n{hidden}"), SCRIPT), format!("-- edited\n{SCRIPT}"));
        assert_eq!(without_values("f('third3')", &values(SCRIPT, &Variables::new())), "f('hidden')");
    }
}
