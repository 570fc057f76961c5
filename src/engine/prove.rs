//! Runs a proof: the one path behind `verify`, `tune` and the workbench's `v`.
//!
//! The change runs first, then the original. Those runs give the rows and warm the server. If the rows are the same,
//! the two take turns for as long as the budget allows, and only these warm runs are timed. A long original runs at most
//! twice, its checksum included.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::time::Instant;

use super::{Engine, is_fatal};
use crate::catalog::partition;
use crate::evidence::Case;
use crate::evidence::proof::Proof;
use crate::evidence::timing::{LONG_SECONDS, MOST_ROUNDS, MOST_SHORT_ROUNDS, Schedule, Timing, USUAL_ROUNDS};
use crate::hive::Trial;
use crate::proof::checksum::Checksums;
use crate::proof::model::{self, TAKES_SCRATCH_TABLES};
use crate::proof::output::{self, Comparison};
use crate::proof::slice::Slice;
use crate::proof::{cutoffs, keeps_names};
use crate::syntax::script::Script;
use crate::text;

const UNSTABLE: &str = "two runs of one query gave different rows";

/// What a listing says of each table's files.
type Fingerprints = BTreeMap<String, String>;

/// How a proof is to be run.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub slice: Option<&'a Slice>,
    /// No repeat starts that would end later than this. Each side's first run is not bound by it.
    pub budget: Duration,
}

impl Terms<'_> {
    /// The terms for someone who waits at the screen.
    pub fn interactive(slice: Option<&Slice>) -> Terms<'_> {
        Terms { slice, budget: Duration::from_mins(5) }
    }
}

/// The original's runs, from before a change to a table that takes its plan away for good.
pub(super) struct Baseline {
    trial: Trial,
    files: Fingerprints,
}

/// What a proof will run and read, in lines to show before it starts.
pub fn proof_cost(before: &Case, after: &Case, terms: Terms) -> Vec<String> {
    let size = |case: &Case| {
        let bytes = terms.slice.map_or(case.bytes_read(), |slice| slice.bytes);
        bytes.map_or("an unknown amount".to_owned(), |bytes| format!("up to {}", text::bytes(bytes)))
    };
    let took = before.run.as_ref().filter(|_| terms.slice.is_none());
    let took = took.map(|run| format!(" and took {}", text::seconds(run.seconds))).unwrap_or_default();
    vec![
        format!("A run of the original reads {}{took}, and a run of the change reads {}.", size(before), size(after)),
        format!(
            "Each runs once for its rows, and again if they are too many to fetch. Then each is timed {USUAL_ROUNDS} to \
             {MOST_ROUNDS} times, or {MOST_SHORT_ROUNDS} for a short, close pair, as far as {} allow. An original that takes {} \
             or more runs at most twice.",
            text::seconds(terms.budget.as_secs_f64()),
            text::seconds(LONG_SECONDS)
        ),
    ]
}

impl Engine {
    /// A statement that the server fails gives the verdict "can't be checked", and no error.
    pub(super) async fn prove(&mut self, before: &Case, after: &Case, terms: Terms<'_>) -> Result<Proof> {
        if let Some(proof) = crate::proof::without_running(before, after) {
            return Ok(proof);
        }
        self.say(proof_cost(before, after, terms).join("\n"));
        let outcome = self.prove_in_turns(before, after, terms).await;
        concluded(outcome, terms)
    }

    async fn prove_in_turns(&mut self, before: &Case, after: &Case, terms: Terms<'_>) -> Result<Proof> {
        let (pace, files) = (Pace::new(terms), self.fingerprints(&[before, after]).await?);
        // Sides with different settings can't share a session. Then each run gets a new one, so that all start alike.
        let apart = before.session_state() != after.session_state();
        self.start_afresh(apart).await;
        self.phase("Running the change, for its rows");
        let mut new = self.hive.first_run(after, terms.slice, None, &mut self.observer).await?;
        self.start_afresh(apart).await;
        let took = new.first_run.seconds.map(|own| format!("; the change took {}", text::seconds(own)));
        self.phase(format!("Running the original, for its rows{}", took.unwrap_or_default()));
        let mut old = self.first_or_long_run(before, terms.slice).await?;
        let mut proof = crate::proof::judge(before, after, self.compare(&mut old, &mut new, true).await?);
        if proof.has_different_rows() && !proof.examples.is_empty() && !old.is_long() && pace.allows(&[&old]) {
            self.phase("The rows differ. Running the original again, to see that it agrees with itself");
            let mut again = self.hive.first_run(before, terms.slice, None, &mut self.observer).await?;
            if self.compare(&mut old, &mut again, true).await?.iter().any(Comparison::is_different) {
                proof = Proof::unchecked(UNSTABLE);
            }
        }
        let proof = self.time_in_turns(proof, &mut old, &mut new, pace, &files).await;
        self.keep_if_long([old, new], terms.slice);
        proof
    }

    pub(super) fn long_run_of(&self, case: &Case) -> Option<&Trial> {
        self.long_runs.iter().find(|trial| trial.is_of(case))
    }

    /// Whoever takes a long run gives it back to `keep_if_long`.
    pub(super) fn take_long_run(&mut self, case: &Case) -> Option<Trial> {
        let trial = self.long_runs.extract_if(.., |trial| trial.is_of(case)).last()?;
        Some(Trial { case: case.clone(), seconds: Vec::new(), ..trial })
    }

    pub(super) fn keep_if_long(&mut self, trials: impl IntoIterator<Item = Trial>, slice: Option<&Slice>) {
        self.long_runs.extend(trials.into_iter().filter(|trial| slice.is_none() && trial.is_long()));
    }

    pub(super) async fn first_or_long_run(&mut self, case: &Case, slice: Option<&Slice>) -> Result<Trial> {
        match slice.is_none().then(|| self.take_long_run(case)).flatten() {
            Some(trial) => Ok(trial),
            None => self.hive.first_run(case, slice, None, &mut self.observer).await,
        }
    }

    /// The rows of two first runs. Two empty results pass here, so the caller needs other evidence for those.
    pub(super) async fn compare_runs(&mut self, old: &mut Trial, new: &mut Trial) -> Result<Proof> {
        let mut compared = self.compare(old, new, true).await;
        for (comparison, (ours, theirs)) in compared.iter_mut().flatten().zip(old.branches.iter().zip(&new.branches)) {
            if old.is_empty()
                && matches!(comparison, Comparison::Unknown(_))
                && [ours, theirs].iter().all(|own| !own.output.needs_checksum())
            {
                *comparison = output::compare_fetched(&ours.output, &theirs.output);
            }
        }
        let proof = compared.map(|compared| crate::proof::judge(&old.case, &new.case, compared));
        concluded(proof, Terms::interactive(None))
    }

    /// The rest of a proof, for two that have had their first runs.
    pub(super) async fn prove_after_race(
        &mut self,
        old: &mut Trial,
        new: &mut Trial,
        terms: Terms<'_>,
    ) -> Result<Proof> {
        let proof = self.compare_runs(old, new).await?;
        // The race's repeats were not in turns, and they picked the winner.
        (old.seconds, new.seconds) = Default::default();
        let outcome = self.time_in_turns(proof, old, new, Pace::new(terms), &Fingerprints::new()).await;
        // In a race the original ran first, so without repeats the cold caches were its own.
        let schedule =
            |timing: &Timing| if timing.schedule == Schedule::FirstRuns { Schedule::Unwarmed } else { timing.schedule };
        concluded(
            outcome
                .map(|proof| Proof { timing: Timing { schedule: schedule(&proof.timing), ..proof.timing }, ..proof }),
            terms,
        )
    }

    async fn time_in_turns(
        &mut self,
        mut proof: Proof,
        old: &mut Trial,
        new: &mut Trial,
        pace: Pace,
        files: &Fingerprints,
    ) -> Result<Proof> {
        let apart = old.case.session_state() != new.case.session_state();
        while proof.has_same_rows()
            && old.may_run_again()
            && timing(old, new).wants_another_round()
            && pace.allows(&[old, new])
        {
            // Who goes first alternates, so that a server that is getting faster or slower favours neither.
            let round = old.seconds.len() + 1;
            for is_original in [!round.is_multiple_of(2), round.is_multiple_of(2)] {
                self.phase(turn(&proof, [old, new], round, is_original));
                let trial = if is_original { &mut *old } else { &mut *new };
                self.start_afresh(apart).await;
                if !self.hive.warm_run(trial, &mut self.observer).await? {
                    proof = Proof::unchecked(UNSTABLE);
                }
            }
        }
        self.with_figures(proof, [old, new], Schedule::Interleaved, files).await
    }

    /// For a change of the user's own: a proof of the same rows is followed by made-up tables.
    pub(super) async fn prove_and_refute(&mut self, before: &Case, after: &Case, terms: Terms<'_>) -> Result<Proof> {
        let proof = self.prove(before, after, terms).await?;
        if !proof.has_same_rows() {
            return Ok(proof);
        }
        if let Some(why) = self.why_only_a_model(before, after, &proof).await? {
            return Ok(Proof::unchecked(format!("{why}, and {TAKES_SCRATCH_TABLES}")));
        }
        let proof = Proof { made_up: self.refute(before, after).await?, ..proof };
        Ok(cutoffs::weigh(proof, [before, after].map(std::slice::from_ref)))
    }

    /// Why the same rows from the SELECTs of two cases don't prove that their scripts do the same.
    pub(super) async fn why_only_a_model(
        &mut self,
        before: &Case,
        after: &Case,
        proof: &Proof,
    ) -> Result<Option<String>> {
        if proof.rounded
            && !before.writes().is_empty()
            && !model::keeps_rounding(&self.hive.follow(&before.script).await?, before.query)
        {
            return Ok(Some(
                "some floats differ in their last digits, which a cast or a later step could enlarge".to_owned(),
            ));
        }
        let checks = match model::checks(before, after) {
            Ok(checks) => checks,
            Err(why) => return Ok(Some(why)),
        };
        for (script, table) in checks {
            let count = async {
                let last = Script::shared(&script, self.hive.variables()).queries().count().saturating_sub(1);
                let case = self.hive.plan_on_stand_ins(&script, last).await?;
                self.hive.first_run(&case, None, None, &mut self.observer).await
            };
            match count.await {
                Err(error) if is_fatal(&error) => return Err(error),
                Ok(count) if count.is_empty() => {}
                _ => return Ok(Some(format!("it reads {table}, whose strings may not survive being stored as text"))),
            }
        }
        Ok(None)
    }

    /// Runs and times a query ahead of ANALYZE. `None` for a long one that has no run left for afterwards.
    pub(super) async fn baseline(&mut self, case: &Case, terms: Terms<'_>) -> Result<Option<Baseline>> {
        let (pace, files) = (Pace::new(terms), self.fingerprints(&[case]).await?);
        let mut trial = self.first_or_long_run(case, terms.slice).await?;
        let needs_checksum = trial.branches.iter().any(|branch| branch.output.needs_checksum());
        if trial.is_long() && (needs_checksum || !trial.may_run_again()) {
            self.keep_if_long([trial], terms.slice);
            return Ok(None);
        }
        for branch in trial.branches.iter_mut().filter(|branch| branch.output.needs_checksum()) {
            self.hive.add_checksum(case, branch, &mut self.observer).await?;
        }
        while trial.seconds.len() < USUAL_ROUNDS && !trial.is_long() && pace.allows(&[&trial, &trial]) {
            self.hive.warm_run(&mut trial, &mut self.observer).await?;
        }
        Ok(Some(Baseline { trial, files }))
    }

    pub(super) async fn prove_against(
        &mut self,
        Baseline { trial: mut old, files }: Baseline,
        after: &Case,
        terms: Terms<'_>,
    ) -> Result<Proof> {
        let mut ran = None;
        let outcome = async {
            let new = ran.insert(self.hive.first_run(after, terms.slice, None, &mut self.observer).await?);
            new.runs += old.runs;
            let comparisons = self.compare(&mut old, new, false).await?;
            let mut proof = crate::proof::judge(&old.case, after, comparisons);
            for _ in 0..old.seconds.len() {
                if proof.has_same_rows() && !self.hive.warm_run(new, &mut self.observer).await? {
                    proof = Proof::unchecked(UNSTABLE);
                }
            }
            self.with_figures(proof, [&old, new], Schedule::Sequential, &files).await
        };
        let proof = concluded(outcome.await, terms);
        self.keep_if_long(ran, terms.slice);
        proof
    }

    /// One comparison for each SELECT. Without `may_rerun` the original is as it was run, and gives no more rows.
    async fn compare(&mut self, old: &mut Trial, new: &mut Trial, may_rerun: bool) -> Result<Vec<Comparison>> {
        let (mut comparisons, is_long, mut has_rerun) = (Vec::new(), old.is_long(), false);
        for (ours, theirs) in old.branches.iter_mut().zip(&mut new.branches) {
            if let Some(how) = output::shape_difference(&ours.output, &theirs.output, keeps_names(&new.case)) {
                return Ok(vec![Comparison::DifferentShape(how)]);
            }
            let is_whole = ours.output.is_whole && theirs.output.is_whole;
            let mut comparison = is_whole.then(|| output::compare_fetched(&ours.output, &theirs.output));
            let needs_checksum = ours.output.needs_checksum() || theirs.output.needs_checksum();
            if needs_checksum && comparison.as_ref().is_none_or(Comparison::is_same) {
                self.phase("Comparing the rows by checksums, which runs each side again");
                self.hive.add_checksum(&new.case, theirs, &mut self.observer).await?;
                if may_rerun {
                    has_rerun |= ours.output.digest.is_none();
                    self.hive.add_checksum(&old.case, ours, &mut self.observer).await?;
                }
                comparison = match Checksums::of(&ours.output, &theirs.output) {
                    None => None,
                    Some(checksums) if ours.output.is_faithful() && theirs.output.is_faithful() => {
                        comparison.filter(|_| checksums.agree())
                    }
                    Some(checksums) => {
                        let buckets = checksums.buckets_to_fetch();
                        let mut fetched = None;
                        if may_rerun && !is_long && !buckets.is_empty() {
                            let before = self.hive.rows_in(&buckets, &old.case, ours, &mut self.observer).await?;
                            fetched = Some([
                                before,
                                self.hive.rows_in(&buckets, &new.case, theirs, &mut self.observer).await?,
                            ]);
                        }
                        Some(checksums.compare(fetched))
                    }
                };
            }
            comparisons.push(output::concluded(comparison, &theirs.output, !new.case.reads.is_empty()));
        }
        old.runs += usize::from(has_rerun);
        Ok(comparisons)
    }

    /// Adds the times to a proof of the same rows. Any other verdict is withdrawn if a table changed meanwhile.
    async fn with_figures(
        &mut self,
        proof: Proof,
        [old, new]: [&Trial; 2],
        schedule: Schedule,
        files: &Fingerprints,
    ) -> Result<Proof> {
        let proof = Proof { runs: Box::new([old.run.clone(), new.run.clone()]), ..proof };
        if !proof.has_same_rows() {
            let now = self.fingerprints(&[&old.case, &new.case]).await?;
            let changed = files.iter().filter(|(table, files)| now.get(*table) != Some(files));
            let changed = changed.map(|(table, _)| table.clone()).collect_vec();
            return Ok(if changed.is_empty() { proof } else { Proof::table_changed(changed) });
        }
        let mut timing = Timing { schedule, ..timing(old, new) };
        if old.seconds.is_empty() {
            timing.schedule = if schedule == Schedule::Interleaved { Schedule::FirstRuns } else { Schedule::Unwarmed };
            let first = old.first_run.seconds.zip(new.first_run.seconds);
            (timing.seconds_before, timing.seconds_after) = first.into_iter().unzip();
        }
        Ok(Proof { timing, shuffled_rows: old.last_run.shuffled_rows.zip(new.last_run.shuffled_rows), ..proof })
    }

    async fn start_afresh(&mut self, wanted: bool) {
        if wanted {
            self.hive.end_session().await;
        }
    }

    /// They come from the file system, which also sees files that were put there behind Hive's back.
    pub(super) async fn fingerprints(&mut self, cases: &[&Case]) -> Result<Fingerprints> {
        let mut fingerprints = Fingerprints::new();
        let reads = cases.iter().flat_map(|case| case.table_reads()).unique_by(|read| &read.table.name);
        for read in reads.filter(|read| read.table.has_known_storage()) {
            if read.table.is_iceberg() {
                fingerprints.extend(
                    self.hive.unpinned_snapshot(cases, read.table).await?.map(|id| (read.table.name.clone(), id)),
                );
                continue;
            }
            // A listing of a whole table visits each partition.
            let huge = read.table.partition_count() > Some(read.table.most_folders_to_list());
            let spec = read.partitions.last().filter(|_| huge).map(|newest| partition::spec(read.table, newest));
            match self.hive.list_files(&read.table.name, &spec.unwrap_or_default()).await {
                Err(error) if is_fatal(&error) => return Err(error),
                listed => fingerprints.extend(listed.ok().flatten().map(|disk| {
                    (read.table.name.clone(), format!("{}/{}/{}", disk.files, disk.bytes, disk.last_update))
                })),
            }
        }
        Ok(fingerprints)
    }
}

/// `Same rows (54). Round 2 of 3, the change: 10.1 s → 2.0 s, about 14.1 s left`
fn turn(proof: &Proof, sides: [&Trial; 2], round: usize, is_original: bool) -> String {
    let rounds = match round {
        _ if sides[0].is_long() => round,
        ..=MOST_ROUNDS => USUAL_ROUNDS.max(round),
        _ => MOST_SHORT_ROUNDS,
    };
    let [old, new] = sides.map(|side| side.last_run.seconds.unwrap_or(0.0));
    let left = |side: &Trial, seconds: f64| rounds.saturating_sub(side.seconds.len()) as f64 * seconds;
    format!(
        "Same rows ({}). Round {round} of {rounds}, {}: {} → {}, about {} left",
        text::grouped(proof.same_rows().unwrap_or(0)),
        if is_original { "the original" } else { "the change" },
        text::seconds(old),
        text::seconds(new),
        text::seconds((left(sides[0], old) + left(sides[1], new)).round())
    )
}

fn timing(old: &Trial, new: &Trial) -> Timing {
    // Cold caches matter little to a long run, and there are too few to leave one out.
    let runs =
        |own: &Trial| own.first_run.seconds.filter(|_| old.is_long()).into_iter().chain(own.seconds.clone()).collect();
    Timing {
        seconds_before: runs(old),
        seconds_after: runs(new),
        schedule: Schedule::Interleaved,
        usage: Some([old.last_run.usage, new.last_run.usage]),
        is_polled_often: old.is_polled_often() && new.is_polled_often(),
    }
}

fn concluded(outcome: Result<Proof>, terms: Terms) -> Result<Proof> {
    let proof = match outcome {
        Err(error) if !is_fatal(&error) => Proof::unchecked(format!("{error:#}")),
        outcome => outcome?,
    };
    Ok(Proof { slice: terms.slice.map(Slice::describe), ..proof })
}

/// Whether more runs fit into a budget.
struct Pace {
    started: Instant,
    budget: Duration,
}

impl Pace {
    fn new(terms: Terms) -> Pace {
        Pace { started: Instant::now(), budget: terms.budget }
    }

    /// A trial that can't be timed is not worth repeating.
    fn allows(&self, trials: &[&Trial]) -> bool {
        let needed: Option<f64> = trials.iter().map(|trial| trial.last_run.seconds).sum();
        needed.is_some_and(|needed| self.started.elapsed().as_secs_f64() + needed <= self.budget.as_secs_f64())
    }
}
