//! How long each side took, and whether the gap between them is more than noise.

use serde::{Deserialize, Serialize};

use crate::evidence::run::Usage;
use crate::text;

/// Rounds of warm runs, where the budget allows: the usual number, and the most where an outlier leaves a doubt.
pub const USUAL_ROUNDS: usize = 3;
pub const MOST_ROUNDS: usize = 5;
/// Two short queries whose ranges overlap go on for so many rounds, of which the faster may lose one. Between equals that
/// happens once in 158 times, before the gap between the medians is looked at.
pub const MOST_SHORT_ROUNDS: usize = 12;
const MOST_LOST_ROUNDS: usize = 1;
const SHORT_ROUND_SECONDS: f64 = 5.0;
/// An original that takes this long is run at most so often, and then its first run is timed too.
pub const LONG_SECONDS: f64 = 60.0;
pub const MOST_LONG_RUNS: usize = 2;
/// Hive 3 looks only twice a second whether a job has ended.
const NOISE_SECONDS: f64 = 0.5;
/// Where the server looks ten times a second, and the runs took turns for all their rounds.
const FINE_NOISE_SECONDS: f64 = 0.25;
/// More than one of those looks, since equal jobs may end on either side of one in every round.
pub const FINE_STEP_SECONDS: f64 = 0.15;
const NOISE_SHARE: f64 = 0.1;
/// What a first run may lose to starting containers and filling caches.
const COLD_START_SECONDS: f64 = 60.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timing {
    pub seconds_before: Vec<f64>,
    pub seconds_after: Vec<f64>,
    pub schedule: Schedule,
    /// What each side's last run used.
    pub usage: Option<[Usage; 2]>,
    /// The server took our shorter interval between its looks at a job.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_polled_often: bool,
}

/// From the most trustworthy to the least.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// Both sides were warmed, and then took turns.
    Interleaved,
    /// Both were warmed, but could not take turns: a table's statistics changed in between.
    Sequential,
    /// The budget allowed one run each. The change ran first, so cold caches count against it.
    FirstRuns,
    /// The original ran once, and first: ahead of an ANALYZE with no budget for more, or in an older case file.
    #[default]
    Unwarmed,
}

impl Timing {
    /// The median run of each side.
    pub fn seconds(&self) -> Option<(f64, f64)> {
        median(&self.seconds_before).zip(median(&self.seconds_after))
    }

    /// Two queries as one script, round by round.
    pub fn plus(self, other: Timing) -> Timing {
        let added =
            |ours: &[f64], theirs: &[f64]| ours.iter().zip(theirs).map(|(ours, theirs)| ours + theirs).collect();
        Timing {
            seconds_before: added(&self.seconds_before, &other.seconds_before),
            seconds_after: added(&self.seconds_after, &other.seconds_after),
            schedule: self.schedule.max(other.schedule),
            usage: self.usage.zip(other.usage).map(|(ours, theirs)| [0, 1].map(|side| ours[side].plus(theirs[side]))),
            is_polled_often: false,
        }
    }

    /// The timing from the start of one step to the end of a later one.
    pub fn through(self, last: &Timing) -> Timing {
        Timing {
            seconds_after: last.seconds_after.clone(),
            schedule: self.schedule.max(last.schedule).max(Schedule::Sequential),
            usage: self.usage.zip(last.usage).map(|([before, _], [_, after])| [before, after]),
            ..self
        }
    }

    fn rounds(&self) -> usize {
        self.seconds_before.len().min(self.seconds_after.len())
    }

    /// How many times faster the change is; under 1, slower. `None` within the noise.
    pub fn speedup(&self) -> Option<f64> {
        let (before, after) = self.seconds()?;
        let [mut slow, mut fast] = [&self.seconds_before, &self.seconds_after];
        if after > before {
            std::mem::swap(&mut slow, &mut fast);
        }
        let gap = match self.schedule {
            Schedule::Unwarmed => {
                let cold = fast.first().copied().filter(|_| slow.len() == 1);
                range(slow)?.0 - median(fast)?.max(cold.unwrap_or(0.0))
            }
            _ => without_outliers(slow)?.0 - without_outliers(fast)?.1,
        };
        let has_won_its_rounds = self.rounds() >= MOST_SHORT_ROUNDS && self.has_a_steady_leader();
        (gap > self.noise(before, after) || has_won_its_rounds).then(|| before / after.max(0.001))
    }

    /// A sign test. The two runs of a round share the server's mood, so a round tells more than the ranges do.
    fn has_a_steady_leader(&self) -> bool {
        let Some((before, after)) = self.seconds().filter(|_| self.schedule == Schedule::Interleaved) else {
            return false;
        };
        let step = if self.is_polled_often { FINE_STEP_SECONDS } else { NOISE_SECONDS };
        let rounds = self.seconds_before.iter().zip(&self.seconds_after);
        let lost = rounds.filter(|(old, new)| old.total_cmp(new) != before.total_cmp(&after)).count();
        (before - after).abs() > (before.max(after) * NOISE_SHARE).max(step) && lost <= MOST_LOST_ROUNDS
    }

    /// Whether a task that took half of the run has lost half of its input and a third of its time, at no cost to the whole.
    /// With few cores free the other tasks then queue up behind each other, and the gain shows only where there are more.
    pub fn relieves_a_straggler(&self) -> bool {
        let task = |usage: Usage| usage.largest_task_bytes.zip(usage.longest_task_seconds);
        let tasks = self.usage.and_then(|[before, after]| task(before).zip(task(after)));
        tasks.zip(self.seconds()).is_some_and(|((old, new), (before, after))| {
            let is_repeated = self.schedule <= Schedule::Sequential;
            let is_no_slower = after < before * (1.0 + NOISE_SHARE) || (is_repeated && self.speedup().is_none());
            old.1 * 2.0 >= before && new.0 <= old.0 / 2 && new.1 * 1.5 + NOISE_SECONDS <= old.1 && is_no_slower
        })
    }

    /// The fewer the runs, the less their spread tells, and the wider the gap has to be.
    fn noise(&self, before: f64, after: f64) -> f64 {
        let share = match self.rounds() {
            _ if self.schedule == Schedule::Unwarmed => NOISE_SHARE,
            1 => 0.5,
            2 => 0.25,
            _ => NOISE_SHARE,
        };
        let least = match self.schedule {
            Schedule::FirstRuns if after > before => COLD_START_SECONDS,
            Schedule::Interleaved if self.is_polled_often && self.rounds() >= USUAL_ROUNDS => FINE_NOISE_SECONDS,
            _ => NOISE_SECONDS,
        };
        (before.max(after) * share).max(least)
    }

    /// Past the usual rounds, only while there is a gap that more of them could confirm.
    pub fn wants_another_round(&self) -> bool {
        let Some((before, after)) = self.seconds().filter(|_| self.rounds() >= USUAL_ROUNDS) else { return true };
        let most = match () {
            _ if before + after <= SHORT_ROUND_SECONDS && self.has_a_steady_leader() => MOST_SHORT_ROUNDS,
            _ if (before - after).abs() > self.noise(before, after) => MOST_ROUNDS,
            _ => USUAL_ROUNDS,
        };
        self.rounds() < most && self.speedup().is_none()
    }

    /// `10.1 s (9.9–10.4) → 2.0 s (1.9–2.1)`
    pub fn describe_seconds(&self) -> Option<String> {
        let side = |runs: &[f64]| {
            let (least, most) = range(runs)?;
            let spread = if runs.len() > 1 { format!(" ({least:.1}–{most:.1})") } else { String::new() };
            Some(text::seconds(median(runs)?) + &spread)
        };
        Some(format!("{} → {}", side(&self.seconds_before)?, side(&self.seconds_after)?))
    }

    /// How the times were taken, and what the server spent on each side.
    pub fn details(&self) -> Vec<String> {
        let runs = text::counted(
            self.rounds() as u64,
            if self.seconds_before.first() >= Some(&LONG_SECONDS) { "run" } else { "warm run" },
        );
        let method = match self.schedule {
            _ if self.rounds() == 0 => return Vec::new(),
            Schedule::Interleaved => format!("Timed over {runs} of each, in turns."),
            Schedule::Sequential => format!("Timed over {runs} of each, not in turns."),
            Schedule::FirstRuns => {
                "Timed by one run of each, as the budget or a long original allowed no more.".to_owned()
            }
            Schedule::Unwarmed => "Timed without a warm-up, so cold caches may have flattered the change.".to_owned(),
        };
        let spent = self.usage.map(|[before, after]| {
            let pair = |figure: fn(&Usage) -> Option<String>| match (figure(&before), figure(&after)) {
                (None, None) => "not reported".to_owned(),
                (before, after) => {
                    format!("{} → {}", before.unwrap_or("?".to_owned()), after.unwrap_or("?".to_owned()))
                }
            };
            let tasks = before.largest_task_bytes.map(|_| {
                let bytes = pair(|usage| usage.largest_task_bytes.map(text::bytes));
                format!(
                    " Largest shuffled task {bytes}; longest {}.",
                    pair(|usage| usage.longest_task_seconds.map(text::seconds))
                )
            });
            format!(
                "CPU {}; read {}; shuffled {}.{}",
                pair(|usage| usage.cpu_seconds.map(text::seconds)),
                pair(|usage| usage.bytes_read.map(text::bytes)),
                pair(|usage| usage.bytes_shuffled.map(text::bytes)),
                tasks.unwrap_or_default()
            )
        });
        [method].into_iter().chain(spent).collect()
    }
}

fn sorted(seconds: &[f64]) -> Vec<f64> {
    let mut sorted = seconds.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

fn median(seconds: &[f64]) -> Option<f64> {
    let sorted = sorted(seconds);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

fn range(seconds: &[f64]) -> Option<(f64, f64)> {
    let sorted = sorted(seconds);
    Some((*sorted.first()?, *sorted.last()?))
}

/// The range of the runs. Of five or more, the fastest and the slowest are left out.
fn without_outliers(seconds: &[f64]) -> Option<(f64, f64)> {
    let left_out = usize::from(seconds.len() >= MOST_ROUNDS);
    range(&sorted(seconds)[left_out..seconds.len() - left_out])
}

#[cfg(test)]
mod tests {
    use super::Schedule::*;
    use super::*;

    fn timing(schedule: Schedule, before: &[f64], after: &[f64]) -> Timing {
        Timing { seconds_before: before.to_vec(), seconds_after: after.to_vec(), schedule, ..Timing::default() }
    }

    #[test]
    fn a_shorter_straggler_is_a_gain_only_at_no_cost_to_the_whole() {
        let relieves = |after: f64, bytes: u64, seconds: f64| {
            let task = |bytes, seconds| Usage {
                largest_task_bytes: Some(bytes),
                longest_task_seconds: Some(seconds),
                ..Usage::default()
            };
            let usage = Some([task(1_000, 20.0), task(bytes, seconds)]);
            Timing { seconds_before: vec![30.0], seconds_after: vec![after], usage, ..Timing::default() }
                .relieves_a_straggler()
        };
        assert_eq!(
            [relieves(31.0, 200, 5.0), relieves(40.0, 200, 5.0), relieves(31.0, 900, 5.0), relieves(31.0, 200, 19.0)],
            [true, false, false, false]
        );
    }

    #[test]
    fn a_gain_has_to_clear_the_spread_of_both_sides() {
        for (schedule, before, after, speedup) in [
            (Interleaved, &[10.0, 9.0, 11.0][..], &[2.5, 2.4, 3.5][..], Some(4.0)),
            (Interleaved, &[2.0, 2.0, 2.0], &[4.0, 4.0, 4.0], Some(0.5)),
            (Interleaved, &[10.0, 10.0, 10.0], &[9.2, 9.3, 9.2], None),
            (Interleaved, &[1.3, 1.3, 1.3], &[0.9, 0.9, 0.9], None),
            // A server that is still warming up.
            (Interleaved, &[9.0, 5.0, 4.0], &[7.0, 6.0, 3.0], None),
            (Interleaved, &[10.0, 10.0, 10.0, 10.0, 10.0], &[2.0, 12.0, 2.0, 2.0, 2.0], Some(5.0)),
            (Interleaved, &[10.0], &[6.0], None),
            (FirstRuns, &[600.0], &[200.0], Some(3.0)),
            (FirstRuns, &[1.0], &[6.0], None),
            (Unwarmed, &[10.0], &[3.5, 2.5, 2.4], Some(4.0)),
            (Unwarmed, &[6.0], &[5.9, 3.0, 3.0], None),
        ] {
            assert_eq!(timing(schedule, before, after).speedup(), speedup, "{before:?} and {after:?}");
        }
    }

    #[test]
    fn a_server_that_is_polled_often_shows_a_smaller_gap_over_full_rounds() {
        let gains = |schedule, before: &[f64], after: &[f64]| {
            Timing { is_polled_often: true, ..timing(schedule, before, after) }.speedup().is_some()
        };
        assert!(gains(Interleaved, &[0.8; 3], &[0.4; 3]) && !gains(Interleaved, &[0.6; 3], &[0.4; 3]));
        assert!(!gains(Interleaved, &[0.8; 2], &[0.4; 2]) && !gains(Sequential, &[0.8; 3], &[0.4; 3]));
    }

    /// The rounds that a proof would take of these, and its verdict.
    fn played(is_polled_often: bool, rounds: impl IntoIterator<Item = (f64, f64)>) -> (usize, Option<f64>) {
        let mut timing = Timing { is_polled_often, ..timing(Interleaved, &[], &[]) };
        for (before, after) in rounds {
            if !timing.wants_another_round() {
                break;
            }
            timing.seconds_before.push(before);
            timing.seconds_after.push(after);
        }
        (timing.rounds(), timing.speedup())
    }

    #[test]
    fn a_short_query_that_wins_round_after_round_is_faster_though_the_ranges_overlap() {
        let drifting = |scale: f64| {
            [(1.5, 1.0), (1.0, 0.5), (2.0, 1.5)].into_iter().cycle().map(move |(old, new)| (old * scale, new * scale))
        };
        assert_eq!(played(true, drifting(1.0)), (12, Some(1.5)));
        assert_eq!(played(true, drifting(1.0).map(|(old, new)| (new, old))), (12, Some(1.0 / 1.5)));
        let losing = |lost| drifting(1.0).take(3).chain(std::iter::repeat_n((1.5, 1.6), lost)).chain(drifting(1.0));
        assert_eq!([played(true, losing(1)), played(true, losing(2))], [(12, Some(1.5)), (5, None)]);
        // One look at the job, a slowly polled server, a budget that ends early, and rounds that cost too much.
        assert_eq!(played(true, [(0.6, 0.5); 20]), (3, None));
        assert_eq!(played(false, drifting(1.0)), (3, None));
        assert_eq!(played(true, drifting(1.0).take(11)), (11, None));
        assert_eq!(played(true, drifting(4.0)), (5, None));
    }

    #[test]
    fn equal_queries_seldom_win_twelve_rounds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut run = || 0.5 + random.f64();
        let proofs = (0..2_000).map(|_| played(true, std::iter::repeat_with(|| (run(), run()))));
        let claims = proofs.filter(|(rounds, speedup)| *rounds > MOST_ROUNDS && speedup.is_some()).count();
        assert!(claims <= 20, "{claims}");
    }

    #[test]
    fn only_an_outlier_asks_for_more_than_three_long_rounds() {
        let wants = |before: &[f64], after: &[f64]| timing(Interleaved, before, after).wants_another_round();
        assert!(wants(&[10.0, 10.0], &[2.0, 2.0]) && wants(&[10.0; 3], &[2.0, 12.0, 2.0]));
        assert!(
            !wants(&[10.0; 3], &[2.0; 3])
                && !wants(&[10.0; 3], &[9.8; 3])
                && !wants(&[10.0; 5], &[2.0, 2.0, 2.0, 12.0, 12.0])
        );
    }
}
