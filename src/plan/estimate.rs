//! How far Hive's estimates were from the rows that really flowed.

use super::{Operator, Plan};
use crate::text;

/// Between handfuls of rows, no ratio means anything.
const MIN_ROWS: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Misestimate {
    pub factor: f64,
    /// Hive expected more rows than came.
    pub over: bool,
}

impl Misestimate {
    /// `None` within a factor of ten, or without both figures.
    pub fn of(operator: &Operator) -> Option<Misestimate> {
        let (estimated, actual) = (operator.estimated_rows?.max(1), operator.actual_rows?.max(1));
        let factor = estimated.max(actual) as f64 / estimated.min(actual) as f64;
        (factor >= 10.0 && estimated.max(actual) >= MIN_ROWS)
            .then_some(Misestimate { factor, over: estimated > actual })
    }

    /// `35× over`
    pub fn describe(self) -> String {
        format!("{}× {}", text::compact(self.factor.round() as u64), if self.over { "over" } else { "under" })
    }
}

/// The operators at which estimates first go wrong: all that feeds them was estimated well.
pub fn first_misestimates(plan: &Plan) -> Vec<usize> {
    let mut tainted = Vec::with_capacity(plan.operators.len());
    let mut firsts = Vec::new();
    for (index, operator) in plan.indexed() {
        let inherited = operator.inputs.iter().any(|&input| tainted[input]);
        let own = Misestimate::of(operator).is_some();
        firsts.extend((own && !inherited).then_some(index));
        tainted.push(own || inherited);
    }
    firsts
}
