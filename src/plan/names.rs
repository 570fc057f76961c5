//! Follows `_col2` upstream to the column that it stands for.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::{Kind, Operator, Plan, lateral};
use crate::syntax::token::significant;
use crate::text;
use crate::text::pattern;

/// Names are for reading, and layers of expressions would otherwise double without end.
const MAX_NAME_WIDTH: usize = 300;

static INTERNAL_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"'(?:[^'\\]|\\.)*'|(?:KEY\.|VALUE\.)?(?:_col\d+(?::\d+\._col\d+)?|reducesinkkey\d+)"));

/// What a column or expression of the plan is made from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lineage {
    pub text: String,
    /// The scan whose column it is, unchanged; `text` is then that column's name.
    pub scan: Option<usize>,
}

impl Lineage {
    /// Whether Hive converts it to double, as it does with both keys of a join between text and a number.
    pub fn is_converted_to_double(&self) -> bool {
        self.text.starts_with("UDFToDouble(")
    }

    pub fn calls_a_function(&self) -> bool {
        self.text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_alphanumeric() && pair[1] == b'(')
    }

    /// Whether a column's name is among its words.
    pub fn mentions(&self, column: &str) -> bool {
        significant(&self.text).any(|token| token.is(column))
    }
}

pub struct Names<'a> {
    plan: &'a Plan,
    /// The columns that each operator defines. One that defines none passes on its input's.
    outputs: Vec<HashMap<String, Lineage>>,
    widths: Vec<Option<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(plan: &'a Plan) -> Names<'a> {
        let mut names = Names { plan, outputs: Vec::new(), widths: Vec::new() };
        for operator in &plan.operators {
            let outputs = names.outputs_of(operator);
            names.outputs.push(outputs);
            names.widths.push(names.width_of(operator));
        }
        names
    }

    /// Where each output column comes from. Only the JSON layout says so; the others leave it to position.
    fn sources_of(&self, operator: &Operator) -> Vec<(String, usize, Option<String>)> {
        if let Some(sources) = operator.attributes.get("columnExprMap").and_then(Value::as_object) {
            let source = |(name, source): (&String, &Value)| {
                let source = source.as_str().unwrap_or_default();
                let by_side = source.split_once(':').and_then(|(side, source)| Some((side.parse().ok()?, source)));
                let found = match by_side {
                    _ if !operator.is_join() => Some((0, source)),
                    // A join that Hive has copied into the branches of a union no longer says which side a column is of.
                    None => self
                        .joined_column(operator, name)
                        .filter(|own| own.1 == source || source.contains('.'))
                        .map(|own| (own.0, source)),
                    known => known,
                };
                (name.clone(), found.map_or(0, |own| own.0), found.map(|own| own.1.to_owned()))
            };
            return sources.iter().map(source).collect();
        }
        let listed = |attribute| without_types(operator.text(attribute).unwrap_or_default());
        let names = operator.list("outputColumnNames");
        let paired = |names: Vec<String>, sources: Vec<&str>| {
            let sources = sources.into_iter().map(|source| Some(source.to_owned())).chain(std::iter::repeat(None));
            names.into_iter().zip(sources).map(|(name, source)| (name, 0, source)).collect::<Vec<_>>()
        };
        let numbered = |prefix: &str, sources: Vec<&str>| {
            paired((0..sources.len()).map(|index| format!("{prefix}{index}")).collect(), sources)
        };
        let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect();
        match operator.kind() {
            Kind::Select if operator.text("expressions").is_none() => {
                paired(owned(names.clone()), self.scanned_columns(operator, names.len()))
            }
            Kind::Select => paired(owned(names), listed("expressions")),
            Kind::GroupBy => paired(owned(names), listed("keys")),
            Kind::ReduceSink => {
                let keys = Some(listed("key expressions"))
                    .filter(|keys| !keys.is_empty())
                    .unwrap_or_else(|| listed("Map-reduce partition columns"));
                let values = match listed("output value column names") {
                    names if names.is_empty() => numbered("VALUE._col", listed("value expressions")),
                    names => paired(owned(names), listed("value expressions")),
                };
                [numbered("KEY.reducesinkkey", keys.clone()), numbered("KEY._col", keys), values].concat()
            }
            _ if operator.is_join() => {
                let source = |name: &str| {
                    self.joined_column(operator, name)
                        .map_or((name.to_owned(), 0, None), |(side, column)| (name.to_owned(), side, Some(column)))
                };
                names.into_iter().map(source).collect()
            }
            _ => paired(owned(names), Vec::new()),
        }
    }

    /// The user-level layout has no expressions. A Select that keeps a scan's one column can only be that column.
    fn scanned_columns(&self, select: &Operator, count: usize) -> Vec<&'a str> {
        let mut below =
            std::iter::successors(select.inputs.first(), |&&index| self.plan.operators[index].inputs.first());
        let source = below
            .find(|&&index| self.plan.operators[index].kind() != Kind::Filter)
            .map(|&index| &self.plan.operators[index]);
        source.map(|scan| scan.list("columns")).filter(|columns| columns.len() == 1 && count == 1).unwrap_or_default()
    }

    /// A join numbers its inputs' columns one after the other.
    fn joined_column(&self, join: &Operator, name: &str) -> Option<(usize, String)> {
        let mut number: usize = name.strip_prefix("_col")?.parse().ok()?;
        for (side, inputs) in self.plan.sides(join).iter().enumerate() {
            match number.checked_sub(self.widths[inputs[0]]?) {
                Some(rest) => number = rest,
                None => return Some((side, format!("_col{number}"))),
            }
        }
        None
    }

    /// How many column numbers an operator takes up. Known only where the optimizer has numbered them without gaps.
    fn width_of(&self, operator: &Operator) -> Option<usize> {
        let names = operator.list("outputColumnNames");
        match operator.inputs.as_slice() {
            inputs if operator.is_join() => (self.plan.sides(operator).iter())
                .take(if operator.is_filtering_join() { 1 } else { inputs.len() })
                .try_fold(0usize, |sum, side| sum.checked_add(self.widths[side[0]]?)),
            [input] if names.is_empty() => self.widths[*input],
            _ => (!names.is_empty() && names.iter().enumerate().all(|(index, name)| *name == format!("_col{index}")))
                .then_some(names.len()),
        }
    }

    /// A lateral join puts out the columns of the row, and then those of its table function.
    fn lateral_outputs(&self, join: &Operator) -> Option<HashMap<String, Lineage>> {
        let (function, row) = lateral::branches(self.plan, join);
        let (function, row, names) = (function?, row?, join.list("outputColumnNames"));
        let kept = self.plan.operators[row].list("outputColumnNames");
        let unknown = |text: &str| Lineage { text: text.to_owned(), scan: None };
        let kept = kept.iter().map(|name| self.column(row, name).unwrap_or_else(|| unknown(name))).collect::<Vec<_>>();
        let aliases = self.plan.operators[function].list(lateral::ALIASES);
        let made = match aliases.len() == names.len().checked_sub(kept.len())? {
            true => aliases.into_iter().map(unknown).collect(),
            false => vec![unknown(&text::clip(&lateral::call(self.plan, self, function), MAX_NAME_WIDTH)); names.len()],
        };
        Some(names.into_iter().map(str::to_owned).zip(kept.into_iter().chain(made)).collect())
    }

    fn outputs_of(&self, operator: &Operator) -> HashMap<String, Lineage> {
        if operator.kind() == Kind::LateralJoin
            && let Some(outputs) = self.lateral_outputs(operator)
        {
            return outputs;
        }
        let mut outputs = HashMap::new();
        for (name, side, source) in self.sources_of(operator) {
            let lineage =
                source.map_or(Lineage { text: name.clone(), scan: None }, |source| self.input(operator, side, &source));
            outputs.insert(name, lineage);
        }
        // A GROUP BY puts out its keys, then its aggregates.
        for (name, aggregate) in
            operator.list("outputColumnNames").into_iter().rev().zip(operator.list("aggregations").into_iter().rev())
        {
            let partial = aggregate
                .split_once('(')
                .map(|(_, rest)| rest.trim_end_matches(')'))
                .filter(|_| operator.text("mode") == Some("mergepartial"));
            let text = self.input(operator, 0, partial.unwrap_or(aggregate)).text;
            outputs.insert(name.to_owned(), Lineage { text, scan: None });
        }
        outputs
    }

    /// An expression over one of an operator's sides. A union goes by its first branch.
    pub fn input(&self, operator: &Operator, side: usize, expression: &str) -> Lineage {
        let Some(input) = self.plan.sides(operator).get(side).map(|inputs| inputs[0]) else {
            return Lineage { text: expression.to_owned(), scan: None };
        };
        // A map join names its broadcast side's columns as they were before the sink.
        let sink = &self.plan.operators[input];
        let before_sink =
            sink.kind() == Kind::ReduceSink && !expression.contains("KEY.") && !expression.contains("VALUE.");
        let input = sink.inputs.first().copied().filter(|_| before_sink).unwrap_or(input);
        self.column(input, expression).unwrap_or_else(|| {
            let rename =
                |found: &Captures| self.column(input, &found[0]).map_or(found[0].to_owned(), |column| column.text);
            Lineage { text: text::clip(&INTERNAL_NAME.replace_all(expression, rename), MAX_NAME_WIDTH), scan: None }
        })
    }

    fn column(&self, mut index: usize, name: &str) -> Option<Lineage> {
        loop {
            let operator = &self.plan.operators[index];
            if let Some(column) = self.outputs[index].get(name) {
                return Some(column.clone());
            }
            if operator.kind() == Kind::TableScan {
                let is_column =
                    name.chars().all(|c| c.is_alphanumeric() || c == '_') && name.starts_with(char::is_alphabetic);
                return is_column.then(|| Lineage { text: name.to_owned(), scan: Some(index) });
            }
            index = *operator.inputs.first().filter(|_| self.outputs[index].is_empty())?;
        }
    }

    /// A list such as `_col0 (type: int), _col1 (type: string)`, over one input.
    pub(super) fn list(&self, operator: &Operator, side: usize, list: Option<&str>) -> Vec<Lineage> {
        without_types(list.unwrap_or_default())
            .into_iter()
            .map(|expression| self.input(operator, side, expression))
            .collect()
    }

    pub fn predicate(&self, filter: &Operator) -> Vec<Lineage> {
        self.list(filter, 0, filter.text("predicate"))
    }

    /// The keys of one side of a join, or of a GROUP BY.
    pub fn keys(&self, operator: &Operator, side: usize) -> Vec<Lineage> {
        self.list(operator, side, operator.entry("keys", &side.to_string()).or(operator.text("keys")))
    }
}

pub(super) fn without_types(mut list: &str) -> Vec<&str> {
    let mut expressions = Vec::new();
    while let Some((expression, rest)) = list.split_once(" (type: ") {
        expressions.push(expression);
        list = rest.split_once("), ").map_or("", |(_, rest)| rest);
    }
    expressions.extend(super::indent::split_list(list));
    expressions
}
