//! A session without what could be customer data. Whatever is not known to be safe is dropped.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::catalog::{Constraints, Storage, Table};
use crate::evidence::made_up::MadeUp;
use crate::evidence::probe::{Coverage, Probe, ProbeResult};
use crate::evidence::proof::Verdict;
use crate::evidence::session::Session;
use crate::evidence::settings;
use crate::evidence::{Case, Withheld};
use crate::plan::{Attributes, Plan};
use crate::rules;
use crate::secrets;
use crate::syntax::Span;
use crate::syntax::classify::Class;
use crate::syntax::edit::{self, Edit};
use crate::syntax::script::{SOURCED, Script, Statement};
use crate::syntax::token::{Kind, tokens};
use crate::text::pattern;

const HIDDEN: &str = "'?'";
const REDACTED: &str = "(redacted)";
const STRUCTURE: [&str; 15] = [
    "Statistics",
    "mode",
    "alias",
    "table",
    "database",
    "columns",
    "outputColumnNames",
    "condition map",
    "input vertices",
    "outputname",
    "Execution mode",
    "sort order",
    "joinType",
    "Number of rows",
    "top n",
];
const EXPRESSIONS: [&str; 10] = [
    "predicate",
    "filterExpr",
    "expressions",
    "keys",
    "key expressions",
    "value expressions",
    "aggregations",
    "columnExprMap",
    "Map-reduce partition columns",
    "condition",
];
const FIGURES: [&str; 8] = [
    "numRows",
    "numFiles",
    "numPartitions",
    "totalSize",
    "rawDataSize",
    "COLUMN_STATS_ACCURATE",
    "transactional",
    "storage_handler",
];

/// A plan does not escape the quotes within a string, so one ends only where an expression could go on.
static PLAN_STRING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)'.*?(?:'(\)|, |:[A-Z]| \(type| (?:AND|and|or|THEN|ELSE|END|[-+=<>]+) |$)|$)|const \w+ [^)]*")
});

pub fn session(session: &Session, options: &rules::Options) -> Session {
    let mut session = Session { draft: script(&session.draft), ..session.clone() };
    for revision in &mut session.revisions {
        revision.case = Arc::new(case(&revision.case, options));
        revision.label = if revision.by_fix { "a fix".to_owned() } else { revision.label.clone() };
        revision.assumes =
            revision.assumes.as_ref().map(|_| "The rows stay the same only under a condition on the data.".to_owned());
    }
    session.notes.iter_mut().for_each(|note| note.text = REDACTED.to_owned());
    session.visit.iter_mut().for_each(|visit| visit.server = None);
    for own in &mut session.board {
        own.words_mut().for_each(|words| *words = REDACTED.to_owned());
        own.title = own.rule.clone().unwrap_or_else(|| "an edit".to_owned());
        (own.before, own.script, own.may_be_taken) = (script(&own.before), script(&own.script), false);
    }
    let of_board = session.board.iter_mut().filter_map(|own| own.proof.as_mut());
    for proof in session.proofs.iter_mut().map(|kept| &mut kept.proof).chain(of_board) {
        proof.examples.clear();
        proof.slice.iter_mut().for_each(|slice| *slice = REDACTED.to_owned());
        // Made-up rows hold the query's constants.
        match &mut proof.made_up {
            Some(MadeUp::Differed(counterexample)) => *counterexample = Default::default(),
            Some(MadeUp::NotTried(reason)) => *reason = "the reason was redacted".to_owned(),
            _ => {}
        }
        if let Verdict::CannotBeChecked(reason) = &mut proof.verdict {
            *reason = REDACTED.to_owned();
        }
    }
    session
}

fn script(text: &str) -> String {
    // Only its SQL can be told from its secrets.
    if let Some(template) = crate::syntax::template::render(text, &Default::default()) {
        return plain_script(&template.sql);
    }
    plain_script(text)
}

fn plain_script(text: &str) -> String {
    // These statements hold text that stands in no quotes.
    let unquoted = |statement: &Statement| {
        let written = statement.span.of(text);
        let kept = match statement.assignment() {
            Some((key, value)) => written.find('=').filter(|_| !settings::is_harmless(key, value))? + 1,
            None if tokens(written).next()?.is_any(&["!", "add", "delete", "dfs", "source"])
                && statement.class != Class::Plannable =>
            {
                written.find([' ', '\t', '\n'])? + 1
            }
            None => return None,
        };
        Some(Edit::replace(Span::new(statement.span.start + kept, statement.span.end), secrets::HIDDEN))
    };
    let edits = Script::as_written(text, &[(crate::syntax::template::RENDERED.to_owned(), String::new())].into())
        .statements
        .iter()
        .filter_map(unquoted)
        .collect_vec();
    literals(&edit::apply(text, &edits).unwrap_or_default())
}

/// An entry of the debug log, which starts with a word of its own.
pub fn log_entry(entry: &str) -> String {
    entry.split_once(' ').map_or_else(|| script(entry), |(verb, rest)| format!("{verb} {}", script(rest)))
}

pub fn literals(sql: &str) -> String {
    let (mut out, mut in_shape, mut after_number) = (String::new(), false, false);
    for token in tokens(sql) {
        out += match token.kind {
            Kind::Number if in_shape => token.text,
            Kind::String | Kind::Number => HIDDEN,
            Kind::Comment | Kind::Hint => "",
            Kind::Symbol if token.text.len() > 3 || !token.text.is_ascii() => "",
            _ => token.text,
        };
        if token.kind != Kind::Space {
            // The numbers of `LIMIT 5, 10` and `decimal(10,2)` are no data.
            let goes_on = token.kind == Kind::Number || token.is("(") || (token.is(",") && after_number);
            in_shape = token.is_any(&["limit", "decimal", "varchar", "char"]) || (in_shape && goes_on);
            after_number = token.kind == Kind::Number;
        }
    }
    out
}

pub(super) fn case(case: &Case, options: &rules::Options) -> Case {
    let withheld = |finding: rules::Finding| Withheld {
        rule: finding.rule.to_owned(),
        severity: finding.severity,
        table: finding.table,
        operator: finding.operator,
    };
    let mut numbers = HashMap::new();
    let mut rename = |name: &String| {
        let next = numbers.len();
        let number = *numbers.entry(name.clone()).or_insert(next);
        name.split('/').filter_map(|part| Some(format!("{}=#{number}", part.split_once('=')?.0))).join("/")
    };
    let variable = |(name, value): (&String, &String)| match name.starts_with(SOURCED) {
        true => (format!("{SOURCED}{}", secrets::HIDDEN), script(value)),
        false => (name.clone(), secrets::HIDDEN.to_owned()),
    };
    let texts = case.sql_texts();
    let written = texts
        .iter()
        .flat_map(|text| tokens(text))
        .filter(|token| token.kind == Kind::String)
        .map(|token| crate::syntax::quote::unquote(token.text));
    let awkward = written.filter(|value| value.contains('\'')).map(|value| format!("'{value}'")).collect_vec();
    Case {
        script: plain_script(&case.rendered().script),
        query: case.query,
        variables: case.variables.iter().map(variable).collect(),
        server_version: case.server_version.clone(),
        database: case.database.clone(),
        settings: case.settings.harmless(),
        plan: plan(&case.plan, &awkward, &mut rename),
        compile_seconds: case.compile_seconds,
        plain_compile_seconds: case.plain_compile_seconds,
        reads: case
            .reads
            .iter()
            .map(|(table, names)| (table.clone(), names.iter().map(&mut rename).collect()))
            .collect(),
        tables: case.tables.iter().map(|(name, own)| (name.clone(), table(own, &mut rename))).collect(),
        run: case.run.as_ref().map(|run| crate::evidence::run::Run {
            plan: plan(&run.plan, &awkward, &mut rename),
            preview: Default::default(),
            ..run.clone()
        }),
        probes: case.probes.iter().filter_map(key_counts).collect(),
        basis: case.basis,
        withheld: Some(rules::analyse(case, options).findings.into_iter().map(withheld).collect()),
        ..Case::default()
    }
}

fn plan(plan: &Plan, awkward: &[String], rename: &mut impl FnMut(&String) -> String) -> Plan {
    fn expression(value: &Value, awkward: &[String]) -> Value {
        match value {
            Value::String(text) => {
                let text = awkward.iter().fold(text.clone(), |text, literal| text.replace(literal, HIDDEN));
                // A join's own columns are numbered by side, as in `0:_col1`.
                let (side, text) =
                    text.split_at(if text.as_bytes().get(1) == Some(&b':') && text.as_bytes()[0].is_ascii_digit() {
                        2
                    } else {
                        0
                    });
                format!("{side}{}", literals(&PLAN_STRING.replace_all(text, "'?'$1"))).into()
            }
            Value::Array(items) => items.iter().map(|item| expression(item, awkward)).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, member)| (name.clone(), expression(member, awkward))).collect()
            }
            _ => Value::Null,
        }
    }
    let safe = |attributes: &mut Attributes| {
        attributes.retain(|name, value| {
            // The optimizer's JSON has trees under these names, whose literals stand in no quotes.
            let is_tree = ["table", "condition"].contains(&name.as_str()) && !value.is_string();
            !is_tree && (STRUCTURE.contains(&name.as_str()) || EXPRESSIONS.contains(&name.as_str()))
        });
        attributes
            .iter_mut()
            .filter(|(name, _)| EXPRESSIONS.contains(&name.as_str()))
            .for_each(|(_, value)| *value = expression(value, awkward));
    };
    let mut plan = Plan { attributes: Attributes::new(), ..plan.clone() };
    plan.operators.iter_mut().for_each(|operator| safe(&mut operator.attributes));
    plan.vertices.iter_mut().for_each(|vertex| safe(&mut vertex.attributes));
    plan.stages.iter_mut().for_each(|stage| stage.attributes.clear());
    plan.partitions.iter_mut().for_each(|(_, name)| *name = rename(name));
    plan
}

fn table(table: &Table, rename: &mut impl FnMut(&String) -> String) -> Table {
    let storage = |storage: &Storage| Storage {
        location: String::new(),
        parameters: storage
            .parameters
            .clone()
            .into_iter()
            .filter(|(name, _)| FIGURES.contains(&name.as_str()))
            .collect(),
        disk: storage.disk,
        contents: storage.contents,
        follows_table: storage.follows_table,
        disk_is_doubtful: storage.disk_is_doubtful,
        is_never_marked: storage.is_never_marked,
        is_summary_current: storage.is_summary_current,
    };
    let mut table = Table {
        storage: storage(&table.storage),
        serde_parameters: Default::default(),
        constraints: Constraints { defaults: Vec::new(), checks: Vec::new(), ..table.constraints.clone() },
        view_sql: table.view_sql.as_deref().map(literals),
        unregistered: table.unregistered.as_ref().map(|names| names.iter().map(&mut *rename).collect()),
        partition_names: table.partition_names.as_ref().map(|names| names.iter().map(&mut *rename).collect()),
        partitions: table.partitions.iter().map(|(name, own)| (rename(name), storage(own))).collect(),
        ..table.clone()
    };
    table.column_stats.values_mut().for_each(|stats| (stats.min, stats.max) = (None, None));
    table
}

/// The counts of a hot-key probe stay, with its values numbered.
fn key_counts(result: &ProbeResult) -> Option<ProbeResult> {
    let Probe { purpose, table, select, filters, tail, .. } = &result.probe;
    let probe = Probe {
        purpose: literals(purpose),
        table: table.clone(),
        select: literals(select),
        filters: filters.iter().map(|filter| literals(filter)).collect(),
        tail: literals(tail),
        ..Probe::default()
    };
    let row = |(rank, row): (usize, &Vec<Option<String>>)| {
        row.iter()
            .enumerate()
            .map(|(column, cell)| cell.clone().map(|cell| if column < 2 { cell } else { format!("value #{rank}") }))
            .collect()
    };
    let counted =
        crate::evidence::hot_keys::is_key_probe(&result.probe) && !matches!(result.coverage, Coverage::Absent(_));
    counted.then(|| ProbeResult {
        probe,
        coverage: result.coverage.clone(),
        rows: result.rows.iter().enumerate().map(row).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Operator;

    #[test]
    fn data_that_stands_in_no_quotes_is_taken_out() {
        assert_eq!(
            script(
                "!sh curl -u bob:pw x\nADD JAR /acme/x.jar;\nSELECT f(c.limit, 41), CAST(a AS decimal(10,2)) FROM c WHERE c.limit = 41 LIMIT 5, 10"
            ),
            "!sh hidden\nADD hidden;\nSELECT f(c.limit, '?'), CAST(a AS decimal(10,2)) FROM c WHERE c.limit = '?' LIMIT 5, 10"
        );
        let attributes = serde_json::json!({"condition": {"literal": "Acme"}, "predicate": "(a = 'Kids', Acme Ltd') (type: boolean)"});
        let operators =
            vec![Operator { attributes: serde_json::from_value(attributes).unwrap(), ..Operator::default() }];
        let whole = Case {
            script: "SELECT 1 FROM t WHERE a = '${name}'".to_owned(),
            variables: [("hivevar:name".to_owned(), r"Kids\', Acme Ltd".to_owned())].into(),
            plan: Plan { operators, partitions: vec![("d.t".to_owned(), "p=eu/Acme".to_owned())], ..Plan::default() },
            ..Case::default()
        };
        let redacted = format!("{:?}", case(&whole, &rules::Options::default()));
        assert!(!redacted.contains("Acme") && redacted.contains("p=#0") && redacted.contains("a = '?'"), "{redacted}");
    }
}
