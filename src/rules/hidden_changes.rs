//! Ways in which a sound fix can still change the rows, whichever rule offers it.

use super::{Context, Fix, Safety};
use crate::proof::repeatable;
use crate::syntax::ast::{Expr, Kind};
use crate::syntax::script::Script;

/// Under these, Hive computes avg() of a bigint from a bigint sum, which wraps around past 9.2e18.
const SUMMING_AVERAGES: [&str; 2] = ["hive.cbo.enable", "hive.vectorized.execution."];

impl Context<'_> {
    /// A fix as it may be offered for this query.
    pub(super) fn screened(&self, fix: Fix) -> Fix {
        let keeps_rows = matches!(fix.safety, Safety::SameRows | Safety::Conditional);
        let Some((script, statement)) = fix.script.as_ref().zip(self.statement).filter(|_| keeps_rows) else {
            return fix;
        };
        if let Some(name) = self.random_macro.get_or_init(|| repeatable::random_macro(self.case)) {
            let edited = Script::new(script, &self.case.variables);
            if edited.queries().nth(self.case.query).is_none_or(|query| query.sql.text != statement.sql.text) {
                let note = format!("The macro {name} gives another value each time, so the query is not edited.");
                return Fix { script: None, ..fix }.note(note);
            }
        }
        let lines = |script: &str, key: &str| script.lines().filter(|line| line.contains(key)).collect::<String>();
        if SUMMING_AVERAGES.iter().any(|key| lines(script, key) != lines(&self.case.script, key))
            && self.averages_a_bigint()
        {
            return Fix { safety: Safety::ChangesRows, ..fix }
                .note("Hive may then compute avg() of a bigint from a sum that wraps around past 9.2e18. Below that the rows are the same.");
        }
        fix
    }

    fn averages_a_bigint(&self) -> bool {
        let mut blocks = self.model.blocks.iter().enumerate();
        blocks.any(|(index, block)| block.select.exprs().any(|call| self.may_overflow_as_sum(index, call)))
    }

    /// Whether this is an avg() of what may be a bigint. Hive has several ways to compute that, and only some overflow.
    pub(super) fn may_overflow_as_sum(&self, block: usize, call: &Expr) -> bool {
        call.function() == Some("avg") && call.args.iter().any(|arg| self.may_be_bigint(block, arg))
    }

    fn may_be_bigint(&self, block: usize, expr: &Expr) -> bool {
        match &expr.kind {
            Kind::Cast(data_type) => data_type.eq_ignore_ascii_case("bigint"),
            Kind::Name(_) => self.base_column(block, expr).is_none_or(|(_, column)| column.base_type() == "bigint"),
            Kind::Number(digits) => {
                digits.ends_with(['l', 'L']) || digits.parse::<i64>().is_ok_and(|number| number > i32::MAX.into())
            }
            Kind::Operator(operator) if operator == "/" => false,
            _ => expr.args.iter().any(|arg| self.may_be_bigint(block, arg)),
        }
    }
}
