//! What every rule gets: a case with its SQL resolved, and a way to ask the data.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::{Finding, Severity};
use crate::catalog::calendar::Calendar;
use crate::catalog::{Column, Table};
use crate::evidence::hot_keys::{HotKeys, KeyProbe};
use crate::evidence::probe::{Probe, ProbeResult};
use crate::evidence::{Case, Read};
use crate::plan::names::Names;
use crate::plan::{Kind, Operator, Plan};
use crate::proof::repeatable;
use crate::query::{Key, Model};
use crate::syntax::Span;
use crate::syntax::ast::{Expr, Tree};
use crate::syntax::script::{Script, Statement};

pub struct Context<'a> {
    pub case: &'a Case,
    pub script: &'a Script,
    /// None for a plan that came without its SQL.
    pub statement: Option<&'a Statement>,
    /// None where the parser could not follow.
    pub tree: Option<&'a Tree>,
    pub model: &'a Model<'a>,
    /// With actual rows, where there are any.
    pub plan: &'a Plan,
    pub names: Names<'a>,
    pub floor: u64,
    /// By table. Finding one reads every partition's name.
    pub calendars: HashMap<&'a str, Calendar<'a>>,
    pub partition_conditions: HashMap<usize, Vec<(usize, &'a Expr)>>,
    pub asked: RefCell<Vec<Probe>>,
    pub repeatable: OnceCell<bool>,
    pub random_macro: OnceCell<Option<String>>,
}

impl<'a> Context<'a> {
    /// The probe's result if it has run. Either way the collector learns that it is wanted.
    pub fn ask(&self, probe: &Probe) -> Option<&'a ProbeResult> {
        self.asked.borrow_mut().push(probe.clone());
        self.case.answer_to(probe)
    }

    pub fn hot_keys(&self, key: &Key) -> Option<HotKeys> {
        KeyProbe::of(self.model, key).result(self.case)
    }

    /// Whether this much input is worth anyone's attention.
    pub fn matters(&self, bytes: u64) -> bool {
        bytes >= self.floor
    }

    /// The tables read that Hive stores itself and that are above the floor.
    pub fn large_reads(&self) -> impl Iterator<Item = Read<'a>> {
        self.case.table_reads().filter(|read| read.table.is_native() && self.matters(read.weight()))
    }

    /// Where a saved plan came without its tables, Hive's estimates stand in.
    pub fn total_weight(&self) -> u64 {
        let estimated = self
            .plan
            .of_kind(Kind::TableScan)
            .filter(|(_, scan)| self.is_undescribed(scan))
            .filter_map(|(_, scan)| scan.bytes());
        self.case.table_reads().map(|read| read.weight()).chain(estimated).fold(0, u64::saturating_add)
    }

    fn is_undescribed(&self, scan: &Operator) -> bool {
        self.statement.is_none()
            && scan.table().map_or(self.case.tables.is_empty(), |table| self.case.read_of(&table).is_none())
    }

    /// The scans above the floor of which only the plan is known, each with its table or alias.
    pub fn undescribed_scans(&self) -> impl Iterator<Item = (usize, &'a Operator, String)> {
        let scans = self
            .plan
            .of_kind(Kind::TableScan)
            .filter(|(_, scan)| self.is_undescribed(scan) && self.matters(scan.bytes().unwrap_or(0)));
        scans.filter_map(|(index, scan)| Some((index, scan, scan.table().or(scan.text("alias").map(str::to_owned))?)))
    }

    /// The rows and bytes that a sink sends, if they matter. Without column statistics Hive's estimate of an aggregate means nothing.
    pub fn single_task_input(&self, sink: usize) -> Option<(u64, u64)> {
        const FEW_GROUPS: u64 = 100_000;
        let sent = self.plan.sized(sink)?;
        let upstream = self.plan.upstream(sink).into_iter().map(|index| &self.plan.operators[index]);
        let aggregated = upstream.clone().any(|operator| operator.kind() == Kind::GroupBy);
        let mut scans = upstream.filter(|operator| operator.kind() == Kind::TableScan);
        let trusted = sent.actual_rows.is_some()
            || scans.all(|scan| scan.text("Statistics").is_some_and(|state| state.ends_with("Column stats: COMPLETE")));
        let (rows, bytes) = (sent.rows()?, sent.bytes()?);
        (self.matters(bytes) && (!aggregated || (trusted && rows >= FEW_GROUPS))).then_some((rows, bytes))
    }

    pub fn weight_of(&self, table: &str) -> u64 {
        self.case.read_of(table).map_or(0, |read| read.weight())
    }

    /// High if this is half of what the query handles, medium from a tenth.
    pub fn severity_of(&self, cost: u64) -> Severity {
        match cost as f64 / self.total_weight().max(1) as f64 {
            0.5.. => Severity::High,
            0.1.. => Severity::Medium,
            _ => Severity::Low,
        }
    }

    /// A finding that points at a table, in the SQL and in the plan.
    pub fn about(&self, table: &str, severity: Severity, cost: u64, message: String) -> Finding {
        let site = self.model.scans.iter().filter(|scan| scan.table == table).find_map(|scan| self.model.site_of(scan));
        let finding = Finding { table: Some(table.to_owned()), ..Finding::new(severity, cost, message) };
        finding.at(site.and_then(|site| self.in_script(site))).on(self
            .plan
            .scans_of(table)
            .next()
            .map(|(index, _)| index))
    }

    /// Where a span of a block lies in the script. A view's text lies nowhere.
    pub fn site(&self, block: usize, span: Span) -> Option<Span> {
        self.in_script(self.model.blocks[block].site(span)?)
    }

    fn in_script(&self, span: Span) -> Option<Span> {
        Some(self.statement?.sql.around(span))
    }

    pub fn table_of(&self, scan: usize) -> Option<&'a Table> {
        self.case.tables.get(&self.model.scans[scan].table)
    }

    /// The base column that an expression of a block is, unchanged, with its scan.
    pub fn base_column(&self, block: usize, expr: &Expr) -> Option<(usize, &'a Column)> {
        let [traced] =
            <[_; 1]>::try_from(self.model.trace(block, expr.unwrapped())).ok().filter(|[only]| !only.partial)?;
        Some((traced.scan, self.table_of(traced.scan)?.column(&crate::syntax::quote::bare(&traced.sql))?))
    }

    /// The columns of a table that the plan reads, partition columns aside. With no plan, all of them.
    pub fn columns_read(&self, table: &'a Table) -> Vec<&'a Column> {
        let names: Vec<&str> = self.plan.scans_of(&table.name).flat_map(|(_, scan)| scan.list("columns")).collect();
        table
            .columns
            .iter()
            .filter(|column| names.contains(&column.name.as_str()) || self.plan.operators.is_empty())
            .collect()
    }

    /// Whether a block calls an aggregate that only the plan tells from a scalar function, such as a user's own.
    pub fn has_unknown_aggregate(&self, block: usize) -> bool {
        let last_part = |name: &str| name.rsplit('.').next().unwrap_or_default().to_lowercase();
        let planned = self.plan.of_kind(Kind::GroupBy).flat_map(|(_, group)| group.list("aggregations"));
        let planned: Vec<String> = planned.filter_map(|call| Some(last_part(call.split_once('(')?.0))).collect();
        let calls =
            self.model.blocks[block].select.exprs().filter(|expr| !expr.is_aggregate() && expr.window().is_none());
        calls.filter_map(Expr::function).any(|name| planned.contains(&last_part(name)))
    }

    /// Whether the query's input may be read twice, and gives the same rows each time.
    pub fn is_repeatable(&self) -> bool {
        *self.repeatable.get_or_init(|| repeatable::is_certain(self.case))
    }

    /// The joins that a table's rows reach.
    pub fn joins_fed_by(&self, table: &str) -> Vec<usize> {
        let scans: Vec<usize> = self.plan.scans_of(table).map(|(index, _)| index).collect();
        self.plan.downstream(&scans).into_iter().filter(|&index| self.plan.operators[index].is_join()).collect()
    }
}
