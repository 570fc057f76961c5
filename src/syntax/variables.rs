//! `${variable}` substitution, with a map back to the text as written.

use std::collections::BTreeMap;

use super::Span;
use super::token::{blank_comments, variable_length};

/// Hive's own limit.
const MAX_NESTING: usize = 40;
/// Stops variables that double one another.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

/// Values by full name: `hivevar:day`, `hiveconf:hive.execution.engine`.
pub type Variables = BTreeMap<String, String>;

/// A statement as the server gets it: comments blanked, variables replaced.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Expanded {
    pub text: String,
    /// The full names of variables that have no value and stay as written, with their place in the script.
    pub unset: Vec<(String, Span)>,
    /// Where the statement starts in the script.
    origin: usize,
    /// Each replacement's span in `text`, and in the script.
    replaced: Vec<(Span, Span)>,
}

impl Expanded {
    pub fn new(script: &str, statement: Span, variables: Option<&Variables>) -> Expanded {
        let written = blank_comments(statement.of(script));
        let mut expanded = Expanded { origin: statement.start, ..Expanded::default() };
        let mut copied = 0;
        for (span, name) in references(&written) {
            let Some(variables) = variables else { break };
            let in_script = Span::new(statement.start + span.start, statement.start + span.end);
            let mut budget = MAX_EXPANDED_BYTES.saturating_sub(expanded.text.len());
            match resolve(&name, variables, 0, &mut budget) {
                Ok(value) => {
                    expanded.text.push_str(&written[copied..span.start]);
                    expanded
                        .replaced
                        .push((Span::new(expanded.text.len(), expanded.text.len() + value.len()), in_script));
                    expanded.text.push_str(&value);
                    copied = span.end;
                }
                Err(name) => expanded.unset.push((name, in_script)),
            }
        }
        expanded.text.push_str(&written[copied..]);
        expanded
    }

    /// The span of the script that became exactly this span. There is none if it cuts a variable's value.
    pub fn to_script(&self, span: Span) -> Option<Span> {
        let cuts = |offset| self.replaced.iter().any(|(value, _)| value.start < offset && offset < value.end);
        (!cuts(span.start) && !cuts(span.end)).then(|| self.around(span))
    }

    /// The smallest span of the script that covers this span.
    pub fn around(&self, span: Span) -> Span {
        let map = |offset: usize, edge: fn(Span) -> usize| match self
            .replaced
            .iter()
            .rfind(|(value, _)| value.start < offset)
        {
            Some((value, written)) if offset < value.end => edge(*written),
            Some((value, written)) => written.end + offset - value.end,
            None => self.origin + offset,
        };
        Span::new(map(span.start, |written| written.start), map(span.end, |written| written.end))
    }
}

/// `${day}` is short for `${hivevar:day}`.
pub fn full_name(name: &str) -> String {
    let qualified = ["hivevar:", "hiveconf:", "system:", "env:"].iter().any(|prefix| name.starts_with(prefix));
    if qualified { name.to_owned() } else { format!("hivevar:{name}") }
}

fn references(text: &str) -> impl Iterator<Item = (Span, String)> {
    text.match_indices("${").filter_map(|(start, _)| {
        let end = start + variable_length(&text[start..])?;
        Some((Span::new(start, end), full_name(&text[start + 2..end - 1])))
    })
}

/// Fails with the name that has no value, or none of finite size.
fn resolve(name: &str, variables: &Variables, depth: usize, budget: &mut usize) -> Result<String, String> {
    let written = variables.get(name).filter(|value| depth < MAX_NESTING && value.len() < *budget).ok_or(name)?;
    *budget -= written.len() + 1;
    let (mut value, mut copied) = (String::new(), 0);
    for (span, inner) in references(written) {
        value.push_str(&written[copied..span.start]);
        value.push_str(&resolve(&inner, variables, depth + 1, budget)?);
        copied = span.end;
    }
    Ok(value + &written[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(script: &str, pairs: &[(&str, &str)]) -> Expanded {
        let variables = pairs.iter().map(|(name, value)| (full_name(name), value.to_string())).collect();
        Expanded::new(script, Span::new(0, script.len()), Some(&variables))
    }

    #[test]
    fn spans_map_back_unless_they_cut_a_value() {
        let script = "a = '${day}' AND b -- ${nothing}";
        let expanded = expand(script, &[("day", "${year}-09-01"), ("year", "2026")]);
        assert_eq!(expanded.text.trim_end(), "a = '2026-09-01' AND b");
        assert!(expanded.unset.is_empty());
        assert_eq!(expanded.to_script(Span::new(4, 22)).unwrap().of(script), "'${day}' AND b");
        assert_eq!(expanded.to_script(Span::new(4, 9)), None);
        assert_eq!(expanded.around(Span::new(6, 9)).of(script), "${day}");
    }

    #[test]
    fn missing_and_endless_variables_are_unset() {
        let expanded = expand("${a} ${hiveconf:b}", &[("a", "${a}${a}")]);
        let names: Vec<_> = expanded.unset.iter().map(|(name, _)| name).collect();
        assert_eq!(names, ["hivevar:a", "hiveconf:b"]);
    }
}
