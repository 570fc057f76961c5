//! Plans a query. Everything here reads metadata only.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::{Context, Result};
use hiveserver2_thrift::Statement;

use super::link::database_used;
use super::measure::FORCING_A_JOB;
use super::problem::may_be_the_layouts;
use super::refusals::is_denial;
use super::{Client, Problem, is_fatal};
use crate::catalog::describe;
use crate::evidence::settings::{CTE_THRESHOLD, RESULTS_CACHE, Settings};
use crate::evidence::{Case, NOT_CHECKED};
use crate::flow::{Flow, Text};
use crate::plan::{self, Plan};
use crate::syntax::classify::{Class, classify};
use crate::syntax::functions::Function;
use crate::syntax::token::spelled;
use crate::syntax::{edit, position};

/// Settings for one statement.
pub(super) type Overlay = BTreeMap<String, String>;

pub(super) struct Explained {
    pub plan: Plan,
    /// What one compile took.
    pub seconds: f64,
    /// The JSON layout failed on this query.
    pub from_text: bool,
}

/// Hive's own views of a query. None of them runs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Explain {
    Plain,
    Extended,
    Cbo,
    Vectorization,
    Describe,
}

impl Explain {
    pub const ALL: [Explain; 5] =
        [Explain::Plain, Explain::Extended, Explain::Cbo, Explain::Vectorization, Explain::Describe];

    pub fn name(self) -> &'static str {
        match self {
            Explain::Plain => "EXPLAIN",
            Explain::Extended => "EXTENDED",
            Explain::Cbo => "CBO",
            Explain::Vectorization => "VECTORIZATION",
            Explain::Describe => "DESCRIBE",
        }
    }
}

impl Client {
    /// The Case of one query of a script, without anything that reads data.
    pub async fn plan(&mut self, script: &str, query: usize) -> Result<Case> {
        match self.compile(script, query, None).await {
            Err(error) => Err(self.with_hint(error, script, query).await),
            Ok(case) => self.described(case).await,
        }
    }

    /// The same for a case that this command has compiled already, as `replan` does. Its plan and its probes stay.
    pub async fn complete(&mut self, compiled: &Case) -> Result<Case> {
        let case = self.compile(&compiled.script, compiled.query, Some(compiled)).await?;
        Ok(Case { probes: compiled.probes.clone(), ..self.described(case).await? })
    }

    async fn described(&mut self, mut case: Case) -> Result<Case> {
        let statement = case.statement().context("the script has no query")?;
        let (sql, overlay) = sent(&case);
        // Before Hive 4 only the user-level layout says whether the optimizer ran.
        if !case.plan.attributes.contains_key("cboInfo")
            && !case.plan.vertices.is_empty()
            && case.plan.operators.iter().any(|operator| operator.is_join())
        {
            let printed = self.explain_text("", &sql, &overlay, Some(true)).await?;
            let remark = printed.lines().next().filter(|line| line.starts_with("Plan "));
            case.plan.attributes.extend(remark.map(|remark| ("cboInfo".to_owned(), remark.into())));
        }
        let started = Instant::now();
        case.reads = self.dependencies(&sql, &overlay).await?;
        case.plain_compile_seconds = Some(started.elapsed().as_secs_f64());
        self.describe_tables(&mut case, &statement).await?;
        super::variables::ensure_no_lost_variable(&case)?;
        Ok(case)
    }

    /// The case of an edited script with its own plan and settings, from one compile. All else is as in the original.
    pub async fn replan(&mut self, original: &Case, script: &str) -> Result<Case> {
        let (Case { reads, tables, probes, .. }, case) =
            (original.clone(), self.compile(script, original.query, None).await?);
        Ok(Case { reads, probes, tables: tables.into_iter().chain(case.tables.clone()).collect(), ..case })
    }

    /// Fails unless the server takes a query, with the statements before it. It runs none of them.
    pub async fn accepts(&mut self, text: &str, query: usize) -> Result<()> {
        let case = self.reach(text, query, false).await?;
        let (sql, overlay) = sent(&case);
        self.explain_text("", &sql, &overlay, None).await.map(drop).map_err(|error| self.rejected(error, &case))
    }

    /// A case with no plan, and the session in the state that the script leaves before its query.
    pub async fn reach(&mut self, text: &str, query: usize, makes_inputs: bool) -> Result<Case> {
        let case = self.unstaged(text, query, makes_inputs).await?;
        self.stage(case, true)
    }

    async fn unstaged(&mut self, text: &str, query: usize, makes_inputs: bool) -> Result<Case> {
        let (script, variables) = self.substitute(text, query).await?;
        let statement =
            script.queries().nth(query).context("there is no query to plan; write a SELECT or an INSERT")?;
        let init_functions = self.target.init.iter().filter(|sql| Function::defined_by(sql).is_some());
        let mut case = Case {
            script: text.to_owned(),
            query,
            init_functions: init_functions.map(|sql| crate::secrets::hidden_in_script(sql)).collect(),
            surroundings: if Flow::is_needed_for(&script) {
                Some(self.surroundings(text, &variables).await?)
            } else {
                None
            },
            variables,
            ..Case::default()
        };
        match makes_inputs && self.staging.is_allowed {
            true => self.make_inputs(&case).await?,
            false => self.link.enter(script.before(statement)).await?,
        }
        let warning = |(sql, why): &(String, String)| {
            let line = script
                .statements
                .iter()
                .find(|own| own.sql.text == *sql)
                .filter(|_| database_used(sql).is_none())?
                .span
                .start;
            Some(format!("line {} failed, so what it brings is missing: {why}", position(text, line).0 + 1))
        };
        case.gaps.extend(self.link.failed.iter().filter_map(warning));
        case.database = self.link.database_after(usize::MAX);
        case.is_write_denied =
            !self.denied_writes.is_empty() && case.writes().iter().any(|table| self.denied_writes.contains(table));
        Ok(Case { server_version: self.link.version.clone(), ..case })
    }

    /// A case for a query that the server refuses, which has the settings and the columns that its fixes need.
    pub async fn unplanned(&mut self, text: &str, query: usize) -> Result<Case> {
        let mut case = self.reach(text, query, false).await?;
        let sql = case.statement().map(|statement| statement.sql.text).unwrap_or_default();
        for name in Text::of(&sql)
            .tables(&case.database.clone())
            .filter(|name| !case.staged.contains_key(name))
            .collect::<Vec<_>>()
        {
            case.tables.extend(self.table(&name).await.ok().map(|table| (name, table)));
        }
        if let Some(statement) = case.statement() {
            self.describe_targets(&mut case, &statement).await?;
        }
        Ok(Case { settings: self.settings().await?, ..case })
    }

    /// A Case with only the plan and settings. The plan of `compiled` spares a compile if only comments differ.
    async fn compile(&mut self, text: &str, query: usize, compiled: Option<&Case>) -> Result<Case> {
        let unstaged = self.unstaged(text, query, true).await?;
        let mut case = self.stage(unstaged.clone(), true)?;
        let (sql, overlay) = sent(&case);
        let is_the_same = |(known, under): (String, Overlay)| spelled(&known) == spelled(&sql) && under == overlay;
        let mut planned = match compiled.filter(|compiled| is_the_same(sent(compiled))) {
            Some(own) => Ok(Explained { plan: own.plan.clone(), seconds: own.compile_seconds, from_text: false }),
            None => self.explain(&sql, &overlay).await,
        };
        // The fault may be an earlier step's, and must not stop this one.
        if planned.as_ref().is_err_and(|error| !is_fatal(error))
            && let Some(bare) = case.holds_steps().then(|| self.stage(unstaged, false).ok()).flatten()
        {
            let (sql, overlay) = sent(&bare);
            (case, planned) = (bare, self.explain(&sql, &overlay).await);
        }
        let is_denied = planned.as_ref().is_err_and(|error| error.downcast_ref().is_some_and(is_denial));
        if is_denied && super::measurable(&case).is_ok_and(|select| select != sql) {
            case.is_write_denied = true;
            self.denied_writes.extend(case.writes());
        }
        if is_denied && case.is_write_denied && sent(&case).0 != sql {
            let (sql, overlay) = sent(&case);
            planned = self.explain(&sql, &overlay).await;
        }
        if case.is_write_denied {
            case.gaps.push(format!("the write{NOT_CHECKED}you may not run it, so only its SELECT was planned"));
        }
        let planned = planned.map_err(|error| self.rejected(error, &case))?;
        self.last_planned = Some(text.to_owned());
        let (settings, refused) = (self.settings().await?, self.target.refusals.settings());
        Ok(Case { plan: planned.plan, compile_seconds: planned.seconds, settings, refused, ..case })
    }

    fn rejected(&self, error: anyhow::Error, case: &Case) -> anyhow::Error {
        let Some(statement) = case.statement() else { return error };
        let mut error = Problem::of_query(error, &statement, &case.for_planning().0);
        let missing = case.gaps.iter().find(|gap| gap.contains("so what it brings is missing"));
        if let Some((problem, missing)) = error.downcast_mut::<Problem>().zip(missing)
            && ["function", "class", "serde"].iter().any(|word| problem.message.to_lowercase().contains(word))
        {
            problem.message += &format!("; {missing}");
        }
        error
    }

    pub(super) async fn explain(&mut self, sql: &str, overlay: &Overlay) -> Result<Explained> {
        self.link.session().await?;
        let has_vectorization = !["0.", "1.", "2.0", "2.1", "2.2"].iter().any(|old| self.link.version.starts_with(old));
        let options = if has_vectorization { "VECTORIZATION FORMATTED" } else { "FORMATTED" };
        let started = Instant::now();
        let printed = self.explain_text(options, sql, overlay, None).await;
        let seconds = started.elapsed().as_secs_f64();
        let plan = printed.and_then(|printed| plan::json::parse(&printed));
        // Where a table lacks column statistics, Hive 4.0 can fail while printing the optimizer's tree as JSON.
        // It then plans without the optimizer, which gives another plan than the one that runs, or an error.
        let suspect = match &plan {
            Ok(plan) => {
                !plan.vertices.is_empty()
                    && plan.cbo_skipped().is_some_and(|reason| reason.contains("check log") || reason.ends_with("CBO."))
            }
            Err(error) => may_be_the_layouts(error),
        };
        let as_text = if suspect { self.explain_as_text(sql, overlay).await? } else { None };
        let from_text = as_text.is_some();
        let mut plan = as_text.map_or(plan, Ok)?;
        plan::lateral::name_columns(&mut plan, sql);
        if plan.writes() && classify(sql) == Class::Select {
            let ctes = self.ctes_of(sql).await;
            plan.note_materialized(|name| ctes.contains(name));
        }
        Ok(Explained { plan, seconds, from_text })
    }

    /// The names of the CTEs of a statement, and of the views that it reads.
    pub(super) async fn ctes_of(&mut self, sql: &str) -> BTreeSet<String> {
        let (mut ctes, mut seen, mut pending) = (BTreeSet::new(), BTreeSet::new(), vec![Text::of(sql)]);
        while let Some(text) = pending.pop() {
            ctes.extend(text.parts().withs.iter().flat_map(|with| &with.ctes).map(|cte| cte.name.clone()));
            let names: Vec<String> = text.tables(&self.link.database_after(usize::MAX)).collect();
            for name in names.into_iter().filter(|name| seen.insert(name.clone())) {
                pending
                    .extend(self.table(&name).await.ok().and_then(|table| table.view_sql).map(|view| Text::of(&view)));
            }
        }
        ctes
    }

    /// `None` where the optimizer is skipped here too, or the engine has no user-level layout.
    async fn explain_as_text(&mut self, sql: &str, overlay: &Overlay) -> Result<Option<Plan>> {
        let user_level = plan::user_level::parse(&self.explain_text("", sql, overlay, Some(true)).await?)?;
        if user_level.cbo_skipped().is_some() || user_level.cut_off {
            return Ok(None);
        }
        // Only Hive 4 and the vendors' builds that are cut from it know DEBUG, which adds the operators' ids.
        let classic = match self.explain_text("DEBUG VECTORIZATION", sql, overlay, Some(false)).await {
            Err(error) if !is_fatal(&error) => self.explain_text("VECTORIZATION", sql, overlay, Some(false)).await?,
            printed => printed?,
        };
        let classic = plan::classic::parse(&classic)?;
        Ok(Some(plan::merge::with_details(user_level, &classic)))
    }

    /// With ANALYZE among the options this runs the statement: only `measure` asks for that.
    pub(super) async fn explain_text(
        &mut self,
        options: &str,
        sql: &str,
        overlay: &Overlay,
        user_level: Option<bool>,
    ) -> Result<String> {
        let mut statement = Statement::new(format!("EXPLAIN {options}\n{sql}"));
        statement.overlay = overlay.clone();
        statement.overlay.extend(self.without_results_cache());
        statement.overlay.extend(user_level.map(|wanted| ("hive.explain.user".to_owned(), wanted.to_string())));
        self.link.text(statement).await
    }

    /// A cached result has no plan, no partitions and no cost.
    pub(super) fn without_results_cache(&self) -> BTreeMap<String, String> {
        [(RESULTS_CACHE.0.to_owned(), "false".to_owned())].into()
    }

    pub(super) async fn dependencies(&mut self, sql: &str, overlay: &Overlay) -> Result<BTreeMap<String, Vec<String>>> {
        // A CTE that is stored would be listed in place of its tables.
        let stores_ctes = self.settings().await?.number(CTE_THRESHOLD).is_some_and(|uses| uses > 0);
        let inline = stores_ctes.then(|| (CTE_THRESHOLD.0.to_owned(), "-1".to_owned()));
        let overlay = overlay.clone().into_iter().chain(inline).collect();
        describe::dependencies(&self.explain_text("DEPENDENCY", sql, &overlay, None).await?)
    }

    /// The partitions of the metastore's tables that a step reads, by its stand-ins. `None` if those can't tell.
    pub async fn reads_of(&mut self, text: &str, query: usize) -> Result<Option<BTreeMap<String, Vec<String>>>> {
        let reads = async {
            let case = self.plan_on_stand_ins(text, query).await?;
            anyhow::ensure!(case.staged.values().all(|own| own.doubts.is_empty()), "its inputs are not followed");
            Ok(case.reads)
        };
        match reads.await {
            Err(error) if is_fatal(&error) => Err(error),
            reads => Ok(reads.ok()),
        }
    }

    /// Hive's output as it prints it.
    pub async fn raw(&mut self, case: &Case, view: Explain) -> Result<String> {
        self.enter(case).await?;
        let options = match view {
            Explain::Plain => "",
            Explain::Vectorization => "VECTORIZATION EXPRESSION",
            Explain::Describe => return self.raw_descriptions(case).await,
            _ => view.name(),
        };
        let (sql, overlay) = sent(case);
        // Before Hive 4 the user-level layout drops the reasons.
        match self.explain_text(options, &sql, &overlay, (view == Explain::Vectorization).then_some(false)).await {
            Err(error) if error.to_string().contains("near 'CBO'") => anyhow::bail!("this server has no EXPLAIN CBO"),
            printed => printed,
        }
    }

    pub async fn settings(&mut self) -> Result<Settings> {
        if let Some((.., settings)) = self.settings.as_ref().filter(|(_, state, _)| *state == self.link.state) {
            return Ok(settings.clone());
        }
        // A bare SET leaves out what Hadoop's own files have set.
        let settings = Settings::from_lines(self.link.text(Statement::new("SET -v")).await?.lines());
        self.settings = Some((Instant::now(), self.link.state.clone(), settings.clone()));
        Ok(settings)
    }
}

/// The statement to plan. Where its write is left out, the rest still has to be planned as a job.
fn sent(case: &Case) -> (String, Overlay) {
    let (sql, (edits, is_select_only)) =
        (case.statement().map(|own| own.sql.text).unwrap_or_default(), case.for_planning());
    let select = case.is_write_denied.then(|| super::measurable(case).ok()).flatten();
    let needs_job = is_select_only || select.is_some();
    let overlay = FORCING_A_JOB.iter().filter(|_| needs_job).map(|(key, value)| (key.to_string(), value.to_string()));
    (select.or_else(|| edit::apply(&sql, &edits)).unwrap_or(sql), overlay.collect())
}
