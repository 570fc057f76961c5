//! Two revisions side by side: their figures, and their plans line by line.

use std::collections::BTreeSet;

use itertools::{EitherOrBoth, Itertools};
use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::evidence::Case;
use crate::evidence::proof::Proof;
use crate::plan::{Operator, Plan, outline};
use crate::text;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Figure {
    pub name: String,
    pub before: String,
    pub after: String,
}

/// A line of each plan, as its label and its rows. One is missing where only the other has that step.
pub struct PlanRow {
    pub sides: [Option<(String, Option<u64>)>; 2],
    pub differs: bool,
}

pub fn figures(before: &Case, after: &Case, proof: Option<&Proof>) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut add = |name: &str, figure: &dyn Fn(&Case) -> Option<String>| {
        if let [Some(_), _] | [_, Some(_)] = [figure(before), figure(after)] {
            let [before, after] = [before, after].map(|case| figure(case).unwrap_or_else(|| "-".to_owned()));
            figures.push(Figure { name: name.to_owned(), before, after });
        }
    };
    for table in before.reads.keys().merge(after.reads.keys()).dedup() {
        add(&format!("partitions of {table}"), &|case| Some(text::grouped(case.read_of(table)?.partitions_read()?)));
    }
    add("bytes on disk", &|case| case.bytes_read().map(text::bytes));
    add("joins", &|case| {
        let strategies = case
            .plan
            .operators
            .iter()
            .filter(|operator| operator.is_join())
            .map(|join| outline::join_strategy(&case.plan, join));
        let counted = strategies
            .sorted()
            .dedup_with_count()
            .map(|(count, strategy)| format!("{count} {}", strategy.trim_end_matches(" join")))
            .join(", ");
        (!counted.is_empty()).then_some(counted)
    });
    add("vertices", &|case| Some(case.plan.vertices.len().to_string()));
    add("shuffled rows, estimated", &|case| case.plan.shuffled_rows(|sink| sink.estimated_rows).map(text::compact));
    match proof.and_then(|proof| proof.shuffled_rows) {
        Some(rows) => figures.push(Figure {
            name: "shuffled rows, measured".to_owned(),
            before: text::compact(rows.0),
            after: text::compact(rows.1),
        }),
        None => {
            add("shuffled rows, measured", &|case| {
                case.run.as_ref()?.plan.shuffled_rows(|sink| sink.actual_rows).map(text::compact)
            });
            add("time of the last run", &|case| Some(text::seconds(case.run.as_ref()?.seconds)));
        }
    }
    figures
}

/// The plans with actual rows where both have run, and else with Hive's estimates. Says which.
pub fn plans(before: &Case, after: &Case) -> (Vec<PlanRow>, &'static str) {
    match [before, after].iter().all(|case| case.best_plan().has_actual_rows()) {
        true => (aligned(before.best_plan(), after.best_plan(), |own| own.actual_rows), "actual"),
        false => (aligned(&before.plan, &after.plan, |own| own.estimated_rows), "estimated"),
    }
}

fn aligned(before: &Plan, after: &Plan, rows: fn(&Operator) -> Option<u64>) -> Vec<PlanRow> {
    let read = |plan: &Plan| -> (Vec<String>, Vec<(String, Option<u64>)>) {
        let labels = outline::labels(plan);
        let line = |line: outline::Line| {
            let label = line.label(&labels);
            (label.to_owned(), (format!("{}{label}", line.rails), line.rows(plan, rows)))
        };
        outline::lines(plan, true, &BTreeSet::new()).into_iter().map(line).unzip()
    };
    let ((old_labels, old), (new_labels, new)) = (read(before), read(after));
    let rows = |(tag, old_range, new_range): (DiffTag, std::ops::Range<usize>, std::ops::Range<usize>)| {
        let pairs = old[old_range]
            .iter()
            .cloned()
            .zip_longest(new[new_range].iter().cloned())
            .map(EitherOrBoth::left_and_right);
        pairs.map(move |sides| PlanRow { sides: sides.into(), differs: tag != DiffTag::Equal })
    };
    capture_diff_slices(Algorithm::Myers, &old_labels, &new_labels)
        .iter()
        .map(|change| change.as_tag_tuple())
        .flat_map(rows)
        .collect()
}

/// The figures and plans as text of this width, each line with whether its sides differ.
pub fn lines(before: &Case, after: &Case, proof: Option<&Proof>, width: usize) -> Vec<(String, bool)> {
    let mark = |differs| if differs { '≠' } else { ' ' };
    let figures = figures(before, after, proof);
    let name_width = figures.iter().map(|figure| figure.name.len()).max().unwrap_or(0).min(width / 2);
    let figure = |Figure { name, before, after }: &Figure| {
        (
            format!("{} {}  {} {after}", mark(before != after), text::pad(name, name_width), text::pad(before, 18)),
            before != after,
        )
    };
    let half = width.saturating_sub(5) / 2;
    let side = |line: Option<(String, Option<u64>)>| {
        let (label, rows) = line.unwrap_or_default();
        format!("{} {:>5}", text::pad(&label, half.saturating_sub(6)), rows.map(text::compact).unwrap_or_default())
    };
    let row = |PlanRow { sides: [before, after], differs }| {
        (format!("{} {} │ {}", mark(differs), side(before), side(after)), differs)
    };
    let (plans, kind) = plans(before, after);
    let heading = format!("  {} │ After", text::pad(&format!("Before, with {kind} rows"), half));
    let plans = plans.into_iter().map(row);
    figures.iter().map(figure).chain([(String::new(), false), (heading, false)]).chain(plans).collect()
}
