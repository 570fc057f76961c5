//! All that is known of one query, as plain data. No IO.

pub mod board;
pub mod hot_keys;
pub mod made_up;
pub mod probe;
pub mod profile;
pub mod proof;
pub mod run;
pub mod session;
pub mod settings;
mod staging;
pub mod timeline;
pub mod timing;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use probe::{Coverage, Probe, ProbeResult};
use run::Run;
use serde::{Deserialize, Serialize};
use settings::Settings;

use crate::catalog::{Catalog, Column, Storage, Table, partition};
use crate::flow::{Staged, Surroundings};
use crate::logs::failure::Failure;
use crate::plan::{Kind, Plan};
use crate::query::Environment;
use crate::syntax::functions::{Function, calls};
use crate::syntax::script::{SOURCED, Script, Statement};
use crate::syntax::template::{self, Rendered};
use crate::syntax::variables::Variables;

/// In the text of a gap, it separates what was not checked from the reason.
pub const NOT_CHECKED: &str = ": not checked, because ";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Case {
    /// The whole script, as written.
    pub script: String,
    /// Which of the script's queries this is about, from 0.
    pub query: usize,
    /// Those given from outside the script.
    pub variables: Variables,
    /// The statements of init files that define macros and functions.
    pub init_functions: Vec<String>,
    pub server_version: String,
    pub database: String,
    pub settings: Settings,
    pub plan: Plan,
    pub compile_seconds: f64,
    /// Without the JSON of a plan, for which Hive 4 fetches the statistics of all columns in all the partitions read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plain_compile_seconds: Option<f64>,
    /// Every table and view read, with the partitions that pruning leaves, oldest first.
    pub reads: BTreeMap<String, Vec<String>>,
    pub tables: Catalog,
    pub run: Option<Run>,
    /// Oldest first. Some may come from earlier revisions of the query.
    pub probes: Vec<ProbeResult>,
    /// Facts that the server would not give, and why.
    pub gaps: Vec<String>,
    /// The settings that the server was seen to refuse.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<String>,
    /// The user may not write the statement's target, so the plan is that of its SELECT.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_write_denied: bool,
    /// The saved output that it was read from, if it did not come from a server.
    pub printed: String,
    /// In a redacted case, what the rules found before the literals were taken out.
    pub withheld: Option<Vec<Withheld>>,
    /// It has these if one statement of the script can change what another reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surroundings: Option<Arc<Surroundings>>,
    /// What stands for each table that the query names and an earlier statement has made or changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub staged: BTreeMap<String, Staged>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// It has one if no server was asked. There is no plan then, and `reads` is a guess.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// While the search tests one edit: the disputed calls that its plan gives to other operators.
    #[serde(skip)]
    pub moved_calls: Vec<&'static str>,
}

/// Where the tables of a case with no server come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// It tells their columns, and not their sizes.
    Ddl,
    Snapshot,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
}

impl Severity {
    pub fn label(self) -> &'static str {
        match self {
            Severity::Info => "INFO",
            Severity::Low => "LOW",
            Severity::Medium => "MED",
            Severity::High => "HIGH",
        }
    }
}

/// A finding of a redacted case. Its words are gone because they quote the data, and the rules could not find it again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Withheld {
    pub rule: String,
    pub severity: Severity,
    pub table: Option<String>,
    pub operator: Option<usize>,
}

/// What a query reads of one table. The figures are projected from sampled partitions.
pub struct Read<'a> {
    pub table: &'a Table,
    pub partitions: &'a [String],
}

pub fn major_version(version: &str) -> Option<u32> {
    version.split('.').next()?.parse().ok()
}

impl Case {
    pub fn parsed_script(&self) -> Arc<Script> {
        Script::shared(&self.script, &self.variables)
    }

    /// The same case with the SQL that its template gives in place of that.
    pub fn rendered(&self) -> Cow<'_, Case> {
        let with_sql = |template: Arc<Rendered>| {
            Cow::Owned(Case { script: template.sql.clone(), variables: template.variables.clone(), ..self.clone() })
        };
        template::render(&self.script, &self.variables).map_or(Cow::Borrowed(self), with_sql)
    }

    /// Whether the query stands in a file that the script only names, by `source` or a client's `-f`.
    pub fn is_in_another_file(&self) -> bool {
        self.variables.keys().any(|name| name.starts_with(SOURCED))
            && self.rendered().statement().is_some_and(|statement| statement.is_sourced)
    }

    pub fn statement(&self) -> Option<Statement> {
        self.parsed_script().queries().nth(self.query).cloned()
    }

    /// Where the query starts, from 1.
    pub fn line(&self) -> Option<usize> {
        self.statement().map(|statement| crate::syntax::position(&self.script, statement.span.start).0 + 1)
    }

    /// The SET, USE and like statements that the query runs under.
    pub fn session_state(&self) -> Vec<String> {
        let script = self.parsed_script();
        let earlier = script.queries().nth(self.query).into_iter().flat_map(|query| script.before(query));
        earlier.filter(|statement| statement.shapes_session()).map(|statement| statement.sql.text.clone()).collect()
    }

    /// The query's text, then that of each view that it reads and of each macro that it calls.
    pub fn sql_texts(&self) -> Vec<String> {
        let macros = self.macros_called().into_iter().filter_map(|called| called.body);
        self.query_and_views().into_iter().chain(macros).collect()
    }

    fn query_and_views(&self) -> Vec<String> {
        let names = self.reads.keys().chain(self.staged.values().map(|staged| &staged.table));
        let views = names.filter_map(|name| self.tables.get(name)?.view_sql.clone());
        self.statement().map(|statement| statement.sql.text).into_iter().chain(views).collect()
    }

    /// What the names of the case's query can refer to.
    pub fn environment(&self) -> Environment<'_> {
        let calls = self.plan.of_kind(Kind::GroupBy).flat_map(|(_, group)| group.aggregates());
        let aggregates = calls.map(|call| call.function).unique().collect();
        let narrows_literals = self.has_hive_4s_planner()
            && self.plan.cbo_skipped().is_none()
            && !self.settings.is_off(settings::COST_BASED_OPTIMIZER);
        Environment {
            catalog: &self.tables,
            database: &self.database,
            staged: self.staged.iter().map(|(name, staged)| (name.clone(), staged.table.clone())).collect(),
            functions: self.functions(),
            aggregates,
            narrows_literals,
        }
    }

    /// The temporary macros and functions of the query's session.
    fn functions(&self) -> Vec<Function> {
        self.init_functions.iter().chain(&self.session_state()).filter_map(|sql| Function::defined_by(sql)).collect()
    }

    /// It includes those that are called through other macros.
    fn macros_called(&self) -> Vec<Function> {
        let mut names: HashSet<String> = self.query_and_views().iter().flat_map(|text| calls(text)).collect();
        // A macro can call only those before it.
        let is_called = |function: &Function| {
            let body = function.body.as_ref().filter(|_| names.contains(&function.name));
            body.map(|body| names.extend(calls(body))).is_some()
        };
        self.functions().into_iter().rev().filter(is_called).collect()
    }

    /// The plan with actual rows where there is one.
    pub fn best_plan(&self) -> &Plan {
        self.run.as_ref().map_or(&self.plan, |run| &run.plan)
    }

    /// The columns of a table that the plan reads, other than partition columns. With no plan it is all of them.
    pub fn columns_read<'t>(&self, table: &'t Table) -> Vec<&'t Column> {
        let plan = self.best_plan();
        let names: Vec<&str> = plan.scans_of(&table.name).flat_map(|(_, scan)| scan.scanned_columns()).collect();
        table
            .columns
            .iter()
            .filter(|column| names.contains(&column.name.as_str()) || plan.operators.is_empty())
            .collect()
    }

    pub fn major_version(&self) -> Option<u32> {
        major_version(&self.server_version)
    }

    /// Cloudera's builds call themselves 3.1, and are cut from the line that became 4.
    pub fn has_hive_4s_planner(&self) -> bool {
        self.major_version() >= Some(4) || self.settings.text(settings::WINDOW_VALUE_CACHE).is_some()
    }

    /// The base tables read; views are left out.
    pub fn table_reads(&self) -> impl Iterator<Item = Read<'_>> {
        self.reads.keys().filter_map(|table| self.read_of(table))
    }

    /// Every table that is read. A saved plan may know one only by its alias.
    pub fn table_names(&self) -> Vec<String> {
        let listed = self.reads.keys().filter(|name| !self.tables.get(*name).is_some_and(Table::is_view)).cloned();
        let scans = self.plan.of_kind(Kind::TableScan).filter(|_| self.script.is_empty());
        let scanned = scans
            .filter_map(|(_, scan)| scan.table().or(scan.alias().filter(|_| self.reads.is_empty()).map(str::to_owned)));
        listed.chain(scanned).unique().collect()
    }

    /// The partitions of a table that are read, and that it has.
    pub fn partition_counts(&self, name: &str) -> (Option<u64>, Option<u64>) {
        let table = self.tables.get(name).filter(|table| table.is_partitioned());
        let read = self.reads.get(name).filter(|read| self.basis.is_none() && (table.is_some() || !read.is_empty()));
        (read.map(|read| read.len() as u64), table.and_then(Table::partition_count))
    }

    /// Whether the numbers by which its parts refer to one another can be followed.
    pub fn is_sound(&self) -> bool {
        let in_order =
            |plan: &Plan| plan.indexed().all(|(index, operator)| operator.inputs.iter().all(|&input| input < index));
        let mut marked = self.withheld.iter().flatten().filter_map(|finding| finding.operator);
        in_order(&self.plan)
            && in_order(self.best_plan())
            && marked.all(|operator| operator < self.best_plan().operators.len())
    }

    pub fn read_of(&self, table: &str) -> Option<Read<'_>> {
        Some(Read {
            table: self.tables.get(table).filter(|table| !table.is_view())?,
            partitions: self.reads.get(table)?,
        })
    }

    /// `None` if the size of any table is unknown.
    pub fn bytes_read(&self) -> Option<u64> {
        let known = self.reads.keys().all(|table| self.tables.contains_key(table));
        self.table_reads().try_fold(0u64, |sum, read| Some(sum.saturating_add(read.bytes()?))).filter(|_| known)
    }

    /// The gaps, with the probes that gave no answer.
    pub fn all_gaps(&self) -> Vec<String> {
        let latest = self
            .probes
            .iter()
            .filter(|result| self.result_of(&result.probe).is_some_and(|latest| std::ptr::eq(latest, *result)));
        let absent = latest.filter(|result| matches!(result.coverage, Coverage::Absent(_)));
        let absent = absent.map(|result| {
            format!("{} in {} ({})", result.probe.purpose, result.probe.table, result.coverage.describe())
        });
        self.gaps.iter().cloned().chain(absent).collect()
    }

    /// The gaps as sentences, after one on what planning does to others on this server.
    pub fn remarks(&self) -> Vec<String> {
        let locks = self.refuses(settings::SKIP_LOCKS) && self.settings.is_on(settings::LOCKING);
        let locks = locks
            .then(|| format!("Planning takes table locks here, because the server refuses {}.", settings::SKIP_LOCKS));
        let sentence = |gap: String| match gap.split_once(NOT_CHECKED) {
            Some((what, why)) => format!("Not checked, because {why}: {what}."),
            None => format!("Not known: {gap}"),
        };
        locks.into_iter().chain(self.all_gaps().into_iter().map(sentence)).collect()
    }

    pub fn refuses(&self, setting: &str) -> bool {
        self.refused.iter().any(|key| key == setting)
    }

    /// The probe's result, unless it failed or was not run.
    pub fn answer_to(&self, probe: &Probe) -> Option<&ProbeResult> {
        self.result_of(probe).filter(|result| !matches!(result.coverage, Coverage::Absent(_)))
    }

    pub fn result_of(&self, probe: &Probe) -> Option<&ProbeResult> {
        self.probes.iter().rfind(|result| result.probe.sql() == probe.sql())
    }
}

impl<'a> Read<'a> {
    pub fn partitions_read(&self) -> Option<u64> {
        self.table.is_partitioned().then_some(self.partitions.len() as u64)
    }

    /// All but the default partition, which a join or any comparison leaves out.
    pub fn reads_all(&self) -> bool {
        let defaults =
            |names: &[String]| names.iter().filter(|name| name.contains(partition::NULL_VALUE)).count() as u64;
        let left_out = defaults(self.table.partition_names.as_deref().unwrap_or_default())
            .saturating_sub(defaults(self.partitions));
        self.partitions_read().is_none_or(|read| Some(read + left_out) >= self.table.partition_count())
    }

    /// The storage that was looked at: the sampled partitions by name, or the table's own.
    pub fn sampled(&self) -> Vec<(Option<&'a str>, &'a Storage)> {
        if !self.table.is_partitioned() {
            return vec![(None, &self.table.storage)];
        }
        let storage = |name: &'a String| Some((Some(name.as_str()), self.table.partitions.get(name)?));
        self.partitions.iter().filter_map(storage).collect()
    }

    /// On disk, before Hive leaves out columns. An Iceberg table may have grown past a summary that is not confirmed.
    pub fn bytes(&self) -> Option<u64> {
        self.stated_bytes().filter(|_| self.table.storage.is_summary_current != Some(false))
    }

    /// The size of a manifest says nothing of the files that it lists.
    fn stated_bytes(&self) -> Option<u64> {
        self.projected(Storage::bytes).filter(|_| !self.table.is_manifest())
    }

    pub fn rows(&self) -> Option<u64> {
        self.projected(Storage::rows)
    }

    pub fn files(&self) -> Option<u64> {
        self.projected(Storage::files)
    }

    /// The larger of the size on disk and in memory: what size floors are held against.
    pub fn weight(&self) -> u64 {
        self.stated_bytes().max(self.projected(|storage| storage.number("rawDataSize"))).unwrap_or(0)
    }

    /// The sampled partitions count for themselves. Each other one counts as the table's mean where
    /// the metastore has that, and else as the sample's.
    fn projected(&self, figure: impl Fn(&Storage) -> Option<u64>) -> Option<u64> {
        if !self.table.is_partitioned() {
            return figure(&self.table.storage);
        }
        let sampled: Vec<f64> =
            self.sampled().iter().filter_map(|(_, storage)| Some(figure(storage)? as f64)).collect();
        let unseen = self.partitions.len() - sampled.len();
        let seen: f64 = sampled.iter().sum();
        let table_mean = || {
            let all_seen: Vec<f64> =
                self.table.partitions.values().filter_map(|storage| Some(figure(storage)? as f64)).collect();
            let rest = figure(&self.table.storage)? as f64 - all_seen.iter().sum::<f64>();
            let others = self.table.partition_count()?.saturating_sub(all_seen.len() as u64);
            (rest > 0.0 && others > 0 && self.table.storage.is_accurate(&["BASIC_STATS"])).then(|| rest / others as f64)
        };
        let sample_mean = (!sampled.is_empty()).then(|| seen / sampled.len() as f64);
        let mean = if unseen == 0 { 0.0 } else { table_mean().or(sample_mean)? };
        Some((seen + mean * unseen as f64).round() as u64)
    }
}
