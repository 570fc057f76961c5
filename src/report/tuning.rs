//! What `tune` did, and what is left for the tables' owner.

use itertools::Itertools;
use serde_json::{Value, json};

use super::json::proof;
use super::{WIDTH, paragraph};
use crate::engine::tune::{Offer, Outcome, PROPOSED, Step, Tuned, Tuning};
use crate::evidence::board::reason_to_drop;
use crate::evidence::profile::{Bound, Profile};
use crate::evidence::run::Run;
use crate::logs::summary::VertexRun;
use crate::plan::{Kind, Operator, outline};
use crate::proof::contrast;
use crate::rewrite::Safety;
use crate::rules::RULES;
use crate::{secrets, text};

impl Tuned {
    /// What was considered, and where the time goes.
    pub fn without_gain(&self) -> Vec<String> {
        let considered = match &self.obstacle {
            Some(obstacle) => format!("No change can be proven: {}.", text::one_line(obstacle)),
            None if self.steps.is_empty() => format!(
                "No fix was tried: none of the {} rules has an edit for this query that keeps its rows.",
                RULES.len()
            ),
            None if self.steps.iter().any(|step| matches!(step.outcome, Outcome::Offered(_))) => {
                "No change is kept, but one is offered.".to_owned()
            }
            None => format!("No change is both faster and proven, of {} tried.", self.steps.len()),
        };
        let (spent, bound) = (self.run.iter().flat_map(time_spent), self.bound());
        [considered].into_iter().chain(spent).chain(bound).collect()
    }

    /// What takes most of the original's time, and what would lift that.
    fn bound(&self) -> Option<String> {
        let run = self.run.as_ref()?;
        let (bound, seconds) = Profile::of(run)?.bound()?;
        let (cause, remedy) = match bound {
            Bound::Overhead => ("compiling and starting its job".to_owned(), "Only fewer statements would be faster."),
            Bound::Scan { table } => {
                let read = self.original.read_of(&table);
                let remedy = match read.map(|read| (read.table.format().is_columnar(), read.partitions.len())) {
                    Some((false, _)) => "ORC or Parquet would read less of it.",
                    Some((_, 2..)) => {
                        "If it runs often, a daily aggregate would read less: see `hivetune incremental`."
                    }
                    _ => "Partitions or a sort order on what it is filtered by would read less: see `hivetune table`.",
                };
                (format!("the tasks that scan {table}"), remedy)
            }
            Bound::Fanout { operator } => {
                let (label, rows) = (&outline::labels(&run.plan)[operator], run.plan.operators[operator].actual_rows?);
                let cause = format!("the {} rows that {} makes", text::compact(rows), text::clip(label, 36));
                (cause, "Check whether that join lacks a key. If not, store one side aggregated by its key.")
            }
            Bound::Shuffle { rows } => {
                let lacks_statistics = self.remaining.iter().any(|finding| finding.rule.contains("stats"));
                let remedy = match lacks_statistics {
                    true => "With statistics Hive may shuffle less: --allow-maintenance gathers them.",
                    false => "Tables that are bucketed or aggregated by those keys would shuffle less.",
                };
                (format!("shuffling {} rows", text::compact(rows)), remedy)
            }
            Bound::Result { rows } => (
                format!("making the {} rows that it gives", text::compact(rows)),
                "Only fewer rows or columns would be faster.",
            ),
        };
        Some(text::one_line(&format!("About {} goes to {cause}. {remedy}", text::seconds(seconds))))
    }

    fn text(&self, stopped: bool) -> String {
        let failure = self
            .original
            .failure
            .iter()
            .map(|own| paragraph(&format!("The original fails: {}", own.root_cause()), "", WIDTH));
        let mut out = failure.collect::<String>() + &steps_text(&self.steps);
        let total = self.total();
        match &total {
            Some(total) => {
                out += &format!("\nIn all: {}\n", text::one_line(&total.describe()));
                out.extend(total.details().iter().map(|detail| indented(detail)));
            }
            None if self.proofs.is_empty() && !stopped => {
                out.extend(self.without_gain().iter().map(|line| format!("{line}\n")))
            }
            None => {}
        }
        if self.current.plan != self.original.plan {
            out.extend(
                contrast::lines(&self.original, &self.current, total.as_ref(), WIDTH)
                    .into_iter()
                    .map(|(line, _)| format!("\n{}", line.trim_end())),
            );
            out += "\n";
        }
        if !self.remaining.is_empty() {
            out += "\nStill open:\n";
        }
        out.extend(self.remaining.iter().map(|finding| {
            format!("  {:4}  {} [{}]\n", finding.severity.label(), text::one_line(&finding.message), finding.rule)
        }));
        out
    }

    fn json(&self) -> Value {
        let total = self.total();
        json!({
            "steps": self.steps.iter().map(step_json).collect_vec(),
            "board": super::board::json(&self.board),
            "number": self.current.query + 1,
            "failure": self.original.failure.as_ref().map(|own| json!({"cause": own.cause, "vertex": own.vertex, "message": own.root_cause()})),
            "proof": total.as_ref().map(proof),
            "race_seconds": self.race_seconds,
            "obstacle": self.obstacle,
            "time_spent": self.run.as_ref().map(time_spent),
            "bound": self.bound(),
            "figures": contrast::figures(&self.original, &self.current, total.as_ref()),
            "findings": self.remaining.iter().map(|finding| super::json::finding(finding, &self.current)).collect_vec(),
        })
    }
}

fn steps_text(steps: &[Step]) -> String {
    let mut out = String::new();
    for (number, step) in steps.iter().enumerate() {
        out += &format!(
            "{:>2}. {}{} [{}, {}]\n    {}\n",
            number + 1,
            text::one_line(&step.fix.title),
            step.after.map(|earlier| format!(", after {}", earlier + 1)).unwrap_or_default(),
            step.rule,
            if step.rule == PROPOSED && !is_sound(step) { "unproven" } else { step.fix.safety().name() },
            text::one_line(&step.outcome.describe())
        );
        let is_kept = matches!(step.outcome, Outcome::Kept(_));
        let remarks = [step.why.clone()].into_iter().chain(step.fix.caveats()).filter(|own| is_kept && !own.is_empty());
        if let Outcome::Dropped(proof) = &step.outcome
            && proof.holds()
        {
            out += &indented(&format!("Not kept: {}.", reason_to_drop(proof)));
        }
        out.extend(remarks.map(|remark| paragraph(&remark, "    ", WIDTH)));
        let faults = step.outcome.proof().filter(|proof| !proof.holds());
        out.extend(faults.iter().flat_map(|proof| proof.details()).map(|detail| indented(&detail)));
    }
    out
}

fn is_sound(step: &Step) -> bool {
    matches!(step.outcome, Outcome::Kept(_) | Outcome::Offered(_)) || step.fix.safety() == Safety::SameRows
}

fn step_json(step: &Step) -> Value {
    json!({
        "rule": step.rule, "title": step.fix.title, "safety": step.fix.safety(), "outcome": step.outcome.name(),
        "summary": step.outcome.describe(), "why": step.why, "after": step.after.map(|earlier| earlier + 1),
        "proof": step.outcome.proof().map(proof),
    })
}

fn indented(line: &str) -> String {
    format!("    {}\n", text::printable(line).replace('\n', " "))
}

/// A run's time, and its slowest vertices by what they do.
pub fn time_spent(run: &Run) -> Vec<String> {
    const SHOWN: usize = 3;
    let labels = outline::labels(&run.plan);
    let vertex = |vertex: &VertexRun| {
        let is_work = |operator: &Operator| {
            operator.is_join()
                || matches!(operator.kind(), Kind::TableScan | Kind::GroupBy | Kind::Window | Kind::TableFunction)
        };
        let own = run
            .plan
            .indexed()
            .filter(|(_, operator)| operator.vertex.as_ref() == Some(&vertex.name) && is_work(operator));
        let work = own.map(|(index, _)| text::clip(&labels[index], 36)).unique().collect_vec();
        let (seconds, rows) = (text::seconds(vertex.seconds), text::compact(vertex.input_records));
        text::one_line(&format!(
            "{}: {seconds} for {rows} rows; {}",
            vertex.name,
            if work.is_empty() { "sort".to_owned() } else { text::listed(&work, 3) }
        ))
    };
    let heading = format!(
        "The query takes {}{}",
        text::seconds(run.seconds),
        if run.vertices.is_empty() { "." } else { ". Its slowest vertices, with their waits:" }
    );
    [heading].into_iter().chain(run.vertices.iter().take(SHOWN).map(|own| format!("  {}", vertex(own)))).collect()
}

impl Offer {
    /// Why it is not kept, what it would gain and what it rests on.
    pub fn lines(&self) -> Vec<String> {
        let gain = self.proof.describe_time().map(|time| format!("With it: {time}."));
        [format!("Not kept, because {}.", self.why)].into_iter().chain(gain).chain(self.facts.clone()).collect()
    }

    fn text(&self) -> String {
        let [before, after] = [&self.before, &self.script].map(|script| secrets::hidden_in_script(script));
        let (remarks, diff) = (
            self.lines().into_iter().map(|line| paragraph(&line, "    ", WIDTH)),
            super::text::diff_of_sql(&before, &after, 1),
        );
        let heading = paragraph(&format!("Offered, and not in the script: {}", self.titles.join("; ")), "", WIDTH);
        [heading].into_iter().chain(remarks).chain(diff.iter().map(|line| indented(line))).collect()
    }

    fn json(&self) -> Value {
        let offer = json!({"titles": self.titles, "why": self.why, "facts": self.facts, "script": self.script, "proof": proof(&self.proof)});
        super::edits::without_credentials(offer, &self.before)
    }
}

impl Tuning {
    pub fn text(&self) -> String {
        let query = |query: &Tuned| {
            format!("{}, query {}\n{}", self.source, query.current.query + 1, query.text(self.stopped.is_some()))
        };
        let across =
            (!self.across.is_empty()).then(|| format!("{}, across steps\n{}", self.source, steps_text(&self.across)));
        let errors = self.errors.iter().map(|error| format!("Not tuned: {}\n", text::one_line(error)));
        let whole = self.proof.iter().map(|proof| {
            let untimed = proof.timing.seconds().is_none().then(|| {
                "Each change was proven by itself. --allow-temporary also runs and times the whole.".to_owned()
            });
            let details = proof.timing.details().into_iter().chain(untimed).map(|line| indented(&line));
            format!("The whole script: {}\n{}", text::one_line(&proof.describe()), details.collect::<String>())
        });
        let offers = self.offers.iter().map(Offer::text);
        let mut out = across
            .into_iter()
            .chain(self.queries.iter().map(query))
            .chain(errors)
            .chain(whole)
            .chain(offers)
            .join("\n");
        out.extend(
            self.stopped
                .iter()
                .map(|reason| format!("\nStopped early: {reason}. The script holds what was proven until then.\n")),
        );
        match self.owner_script() {
            script if script.is_empty() => out,
            script => format!("{out}\nFor the tables' owner:\n{script}"),
        }
    }

    /// What tuning may not run, or the server refused, with the settings that it would not let us change.
    pub fn owner_script(&self) -> String {
        let remaining = self.queries.iter().flat_map(|query| &query.remaining);
        let upkeep = remaining
            .filter_map(|finding| Some((finding, finding.fixes.iter().find(|fix| !fix.statements().is_empty())?)));
        let upkeep = upkeep.unique_by(|(_, fix)| fix.statements()).map(|(finding, fix)| {
            let load_job =
                finding.load_job.iter().flat_map(|job| job.lines()).map(|line| format!("-- In the load job: {line}\n"));
            let comments =
                [&finding.message].into_iter().chain(&fix.note).map(|line| format!("-- {}\n", text::one_line(line)));
            comments.chain([fix.statements_script()]).chain(load_job).join("")
        });
        let refused = self.queries.iter().flat_map(|query| &query.steps).filter_map(|step| match &step.outcome {
            Outcome::Refused(reason) => {
                Some(format!("-- {}\n", text::one_line(&format!("Refused: {}: {reason}", step.fix.title))))
            }
            _ => None,
        });
        upkeep.chain(refused).join("\n")
    }

    pub fn json(&self, original: &str) -> Value {
        let queries = self.queries.iter().map(Tuned::json).collect_vec();
        let tuning = json!({
            "version": 1, "source": self.source, "script": self.script, "queries": queries, "owner_script": self.owner_script(),
            "stopped": self.stopped, "across": self.across.iter().map(step_json).collect_vec(),
            "proof": self.proof.as_ref().map(proof), "errors": self.errors,
            "offers": self.offers.iter().map(Offer::json).collect_vec(),
        });
        super::edits::without_credentials(tuning, original)
    }
}
