//! Findings as SARIF 2.1.0, which code review tools show beside the lines.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Checked;
use super::baseline::Regression;
use crate::rules::{RULES, Severity};
use crate::syntax::position;

const IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn result(rule: &str, level: &str, message: &str, source: &str, line: u64) -> Value {
    let uri = utf8_percent_encode(source.trim_start_matches("./"), IN_PATHS).to_string();
    let location = json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}});
    json!({"ruleId": rule, "level": level, "message": {"text": message}, "locations": [location]})
}

/// With a baseline, the results are what got worse.
pub fn log(checked: &[Checked], regressions: Option<&[Regression]>, errors: &[String]) -> Value {
    let found = checked.iter().flat_map(|own| own.analysis.findings.iter().map(move |finding| (own, finding))).map(
        |(own, finding)| {
            let level = match finding.severity {
                Severity::High => "error",
                Severity::Medium => "warning",
                _ => "note",
            };
            let line =
                finding.span.map(|span| position(&own.case.script, span.start).0 + 1).or(own.case.line()).unwrap_or(1);
            let fix = finding.fixes.first().map(|fix| format!(" {}.", fix.describe())).unwrap_or_default();
            result(
                finding.rule,
                level,
                &format!("{}. {}{fix}", finding.message, finding.detail),
                &own.source,
                line as u64,
            )
        },
    );
    let results = match regressions {
        Some(all) => all
            .iter()
            .map(|worse| result(&worse.kind, "error", &worse.message, &worse.source, worse.line.unwrap_or(1)))
            .collect_vec(),
        None => found.collect(),
    };
    let rules = RULES.iter().map(|rule| json!({"id": rule.name, "shortDescription": {"text": rule.summary}, "fullDescription": {"text": rule.why}, "help": {"text": rule.safe}}));
    let notifications = errors.iter().map(|error| json!({"level": "error", "message": {"text": error}})).collect_vec();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "hivetune", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect_vec()}},
            "invocations": [{"executionSuccessful": errors.is_empty(), "toolExecutionNotifications": notifications}],
            "results": results,
        }],
    })
}
