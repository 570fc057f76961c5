//! The search, its budget and its rescue, against a scripted server and on a virtual clock.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Consent, Outcome, Permissions, Suggester, Tune, Tuning};
use crate::engine::{CancellationToken, Engine, Source, Target};
use crate::evidence::profile::tests::two_totals;
use crate::evidence::settings::Settings;
use crate::hive::scripted::Behaviour::{self, *};
use crate::hive::scripted::Scripted;

/// It has a rewrite that holds for any data.
const QUERY: &str = "SELECT (SELECT count(*) FROM o WHERE k = 'a') AS a, (SELECT max(v) FROM o) AS b";
/// Its rewrite holds if `t.c` is a key.
const CONDITIONAL: &str = "SELECT o.v FROM o LEFT JOIN t ON t.c = o.c";

/// Each term has a rewrite of its own: one takes out the window over `o`, and one the DISTINCTs over `t`.
const TWO_TERMS: &str = "SELECT DISTINCT c, count(v) OVER (PARTITION BY c) AS n FROM o
    UNION ALL SELECT max(c), count(DISTINCT c) + count(DISTINCT if(n > 1, c, NULL)) FROM t";

#[derive(Default)]
struct Terms<'a> {
    budget: Option<Duration>,
    consent: Consent,
    progress_folder: Option<&'a Path>,
    suggester: Option<Suggester>,
}

struct Seen {
    tuning: Tuning,
    runs: Vec<(String, f64)>,
    seconds: f64,
}

impl Seen {
    fn runs_of(&self, test: impl Fn(&str) -> bool) -> Vec<f64> {
        self.runs.iter().filter(|(script, _)| test(script)).map(|(_, seconds)| seconds.round()).collect()
    }

    /// Each step's rule and outcome.
    fn steps(&self) -> Vec<String> {
        let steps = self.tuning.queries.iter().flat_map(|tuned| &tuned.steps);
        steps.map(|step| format!("{} {}", step.rule, step.outcome.name())).collect()
    }

    fn outcomes(&self) -> Vec<&'static str> {
        self.tuning.queries.iter().flat_map(|tuned| &tuned.steps).map(|step| step.outcome.name()).collect()
    }
}

/// The original does one thing, and every change of it another.
fn server(original: &'static str, before: Behaviour, after: Behaviour) -> Scripted {
    Scripted::new(move |script| if script == original { before } else { after })
}

/// The seconds of `TWO_TERMS` as it is, without the window, without the DISTINCTs, and without both.
fn two_terms(seconds: [f64; 4], profile: [f64; 2]) -> Scripted {
    let form =
        |script: &str| usize::from(!script.contains("OVER")) + 2 * usize::from(!script.contains("count(DISTINCT"));
    let mut server = Scripted::new(move |script| Takes(seconds[form(script)]));
    server.profile = Some(two_totals(profile[0], profile[1]));
    server
}

async fn tune(script: &str, server: Scripted, terms: Terms<'_>) -> Seen {
    let target = Target {
        url: "jdbc:hive2://scripted:1/rw".parse().unwrap(),
        init: Vec::new(),
        variables: Default::default(),
        read_only: false,
        max_probe_bytes: u64::MAX,
        max_fetch_bytes: u64::MAX,
        run_limit: Duration::MAX,
        scratch_database: None,
        made_up_worlds: 2,
        resource_manager: None,
        progress_folder: terms.progress_folder.map(Path::to_owned),
        refusals: Default::default(),
    };
    let command = Tune {
        source: Source::new("query.sql", None, script.to_owned()),
        query: None,
        options: Default::default(),
        budget: terms.budget,
        permissions: Permissions { consent: terms.consent, ..Permissions::default() },
        suggester: terms.suggester,
    };
    let (runs, started) = (server.runs.clone(), Instant::now());
    let mut engine = Engine::new(Arc::new(target), Box::new(server), |_| {});
    let tuning = engine.execute(command, CancellationToken::new()).await.unwrap().tuning;
    let runs = runs.lock().unwrap().clone();
    Seen { tuning, runs, seconds: started.elapsed().as_secs_f64() }
}

#[tokio::test(start_paused = true)]
async fn a_faster_form_is_proven_in_turns_and_kept() {
    let seen = tune(QUERY, server(QUERY, Takes(10.0), Takes(2.0)), Terms::default()).await;
    let proof = &seen.tuning.queries[0].proofs[0];
    assert_eq!((seen.outcomes(), proof.speedup()), (vec!["kept"], Some(5.0)));
    assert_eq!(seen.runs_of(|script| script == seen.tuning.script), [2.0; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_loser_is_stopped_soon_after_it_has_lost() {
    let seen = tune(QUERY, server(QUERY, Takes(40.0), Takes(4_000.0)), Terms::default()).await;
    assert_eq!((seen.outcomes(), seen.tuning.script.as_str()), (vec!["stopped"], QUERY));
    assert_eq!(seen.runs_of(|script| script != QUERY), [46.0]);
}

#[tokio::test(start_paused = true)]
async fn no_form_is_kept_that_differs_fails_or_gains_within_the_noise() {
    for after in [GivesOtherRows, DiffersOnOtherData, Fails("Vertex failed"), Takes(9.5)] {
        let seen = tune(QUERY, server(QUERY, Takes(10.0), after), Terms::default()).await;
        assert_eq!((seen.outcomes(), seen.tuning.script.as_str()), (vec!["dropped"], QUERY));
        assert!(seen.tuning.offers.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_gain_that_came_from_cold_caches_alone_is_none() {
    let mut times = std::iter::once(20.0).chain(std::iter::repeat(10.0));
    let seen = tune(QUERY, Scripted::new(move |_| Takes(times.next().unwrap())), Terms::default()).await;
    assert_eq!((seen.outcomes(), seen.tuning.script.as_str()), (vec!["dropped"], QUERY));
}

#[tokio::test(start_paused = true)]
async fn a_long_original_runs_at_most_twice() {
    for after in [Takes(20.0), Takes(70.0), GivesOtherRows] {
        let seen = tune(QUERY, server(QUERY, Takes(200.0), after), Terms::default()).await;
        assert_eq!(seen.tuning.script == QUERY, matches!(after, GivesOtherRows));
        assert!((1..=2).contains(&seen.runs_of(|script| script == QUERY).len()), "{:?}", seen.runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_modest_gain_gets_the_two_rounds_that_can_show_it() {
    let terms = Terms { budget: Some(Duration::from_secs(300)), ..Terms::default() };
    let seen = tune(QUERY, server(QUERY, Takes(42.0), Takes(26.0)), terms).await;
    assert_eq!((seen.outcomes(), seen.runs_of(|script| script != QUERY).len()), (vec!["kept"], 3));
}

#[tokio::test(start_paused = true)]
async fn a_query_of_an_hour_costs_half_an_hour_unless_more_is_given() {
    let slow = || server(QUERY, Takes(3_600.0), Takes(60.0));
    let seen = tune(QUERY, slow(), Terms::default()).await;
    assert!(seen.seconds.round() == 1_800.0 && seen.tuning.stopped.unwrap().contains("budget"));
    let seen = tune(QUERY, slow(), Terms { budget: Some(Duration::from_hours(2)), ..Terms::default() }).await;
    assert!(seen.seconds < 7_200.0 && seen.outcomes() == ["kept"], "{:?}", seen.runs);
}

#[tokio::test(start_paused = true)]
async fn a_winner_whose_proof_the_budget_cuts_short_is_only_offered() {
    let mut times = [10.0, 2.0].into_iter().chain(std::iter::repeat(500.0));
    let server = Scripted::new(move |_| Takes(times.next().unwrap()));
    let seen = tune(QUERY, server, Terms { budget: Some(Duration::from_secs(100)), ..Terms::default() }).await;
    assert_eq!((seen.outcomes(), seen.tuning.script.as_str()), (vec!["offered"], QUERY));
    assert!(seen.tuning.offers[0].why.contains("cut short"));
}

#[tokio::test(start_paused = true)]
async fn a_fact_is_probed_once_its_form_has_won_and_kept_once_it_is_accepted() {
    let fast = || server(CONDITIONAL, Takes(10.0), Takes(2.0));
    let accepting = || Terms { consent: Consent::Given, ..Terms::default() };
    let is_probe = |sql: &str| sql.starts_with("SELECT count(*)");
    assert_eq!(tune(CONDITIONAL, fast(), Terms::default()).await.outcomes(), ["offered"]);
    assert!(tune(CONDITIONAL, fast(), accepting()).await.tuning.script.contains("-- hivetune: assumes"));

    let mut refuting = fast();
    refuting.violations = 3;
    let refuted = tune(CONDITIONAL, refuting, accepting()).await;
    assert_eq!((refuted.outcomes(), refuted.runs_of(is_probe).len()), (vec!["skipped"], 1));
    let lost = tune(CONDITIONAL, server(CONDITIONAL, Takes(10.0), Takes(99.0)), accepting()).await;
    assert_eq!((lost.outcomes(), lost.runs_of(is_probe).len()), (vec!["stopped"], 0));
}

#[tokio::test(start_paused = true)]
async fn a_form_that_keeps_other_rows_of_the_last_tie_is_offered_and_never_kept() {
    const TOP: &str = "SELECT o.v FROM o LEFT JOIN t ON t.c = o.c ORDER BY o.k LIMIT 5";
    let accepting = Terms { consent: Consent::Given, ..Terms::default() };
    let seen = tune(TOP, server(TOP, Takes(10.0), GivesOtherRows), accepting).await;
    let [offer] = seen.tuning.offers.as_slice() else { panic!("{:?}", seen.steps()) };
    assert!(offer.why.contains("10.0 s → 1.0 s") && offer.why.contains("Add a key to ORDER BY"), "{}", offer.why);
    assert!(seen.tuning.script == TOP && !seen.outcomes().contains(&"kept"));
}

#[tokio::test(start_paused = true)]
async fn a_query_without_rows_is_told_why_a_conditional_change_is_not_raced() {
    let seen = tune(CONDITIONAL, server(CONDITIONAL, FindsNothing, Takes(1.0)), Terms::default()).await;
    assert_eq!((seen.steps(), seen.runs.len()), (vec!["unused-join skipped".to_owned()], 1));
    assert!(seen.tuning.queries[0].steps[0].outcome.describe().contains("gives no rows today"));
}

#[tokio::test(start_paused = true)]
async fn a_query_that_fails_gets_an_offer_and_stays_as_it_is() {
    const FAILING: &str = "SELECT k, count(*) FROM o GROUP BY k";
    let failure =
        Fails("tez.runtime.io.sort.mb 800 should be larger than 0 and should be less than the memory (MB):200");
    let seen = tune(FAILING, server(FAILING, failure, Takes(2.0)), Terms::default()).await;
    assert!(seen.tuning.script == FAILING && seen.tuning.offers[0].script.contains("tez.runtime.io.sort.mb=80;"));
    let seen = tune(FAILING, server(FAILING, failure, failure), Terms::default()).await;
    let is_dropped = |outcome: &Outcome| outcome.describe().contains("it fails too");
    assert!(seen.tuning.offers.is_empty() && is_dropped(&seen.tuning.queries[0].steps[0].outcome));
}

#[tokio::test(start_paused = true)]
async fn a_drop_is_outlived_twice_and_no_more() {
    for (drops, is_tuned) in [(2, true), (3, false)] {
        let mut changes = std::iter::repeat_n(DropsTheConnection, drops).chain(std::iter::repeat(Takes(2.0)));
        let server = Scripted::new(move |script| if script == QUERY { Takes(10.0) } else { changes.next().unwrap() });
        let tuning = tune(QUERY, server, Terms::default()).await.tuning;
        assert_eq!((tuning.script != QUERY, tuning.stopped.is_none()), (is_tuned, is_tuned));
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_command_takes_up_what_was_proven() {
    let folder = tempfile::tempdir().unwrap();
    let terms = || Terms { progress_folder: Some(folder.path()), ..Terms::default() };
    let first = tune(QUERY, server(QUERY, Takes(10.0), Takes(2.0)), terms()).await;
    let second = tune(QUERY, server(QUERY, Takes(10.0), Takes(2.0)), terms()).await;
    assert_eq!((second.outcomes(), second.runs.len(), &second.tuning.script), (vec!["kept"], 0, &first.tuning.script));
}

#[tokio::test(start_paused = true)]
async fn the_move_on_the_costliest_vertex_goes_first_and_one_that_cannot_gain_is_not_run() {
    let seen = tune(TWO_TERMS, two_terms([50.0, 50.0, 5.0, 5.0], [1.0, 48.0]), Terms::default()).await;
    assert_eq!(seen.steps(), ["many-distincts kept", "distinct-over-window skipped"]);
    assert_eq!(seen.runs_of(|script| !script.contains("OVER")), [0.0; 0]);
    let seen = tune(TWO_TERMS, two_terms([50.0, 5.0, 50.0, 5.0], [48.0, 1.0]), Terms::default()).await;
    assert_eq!(seen.steps(), ["distinct-over-window kept", "many-distincts skipped"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_move_is_added_to_the_leader_and_an_earlier_one_stays_only_if_it_still_pays() {
    let both = tune(TWO_TERMS, two_terms([50.0, 22.0, 30.0, 2.0], [30.0, 20.0]), Terms::default()).await;
    assert_eq!(both.steps(), ["distinct-over-window kept", "many-distincts kept", "many-distincts stopped"]);
    assert_eq!(both.runs_of(|script| script.contains("OVER") && script != TWO_TERMS), [3.0]);
    let second = tune(TWO_TERMS, two_terms([50.0, 22.0, 2.1, 2.0], [30.0, 20.0]), Terms::default()).await;
    assert_eq!(second.steps(), ["distinct-over-window dropped", "many-distincts dropped", "many-distincts kept"]);
    assert!(second.tuning.script.contains("OVER"));
}

#[tokio::test(start_paused = true)]
async fn a_close_race_is_run_again() {
    for (original, first, later) in [(10.0, 9.3, 7.0), (1.5, 1.625, 0.75)] {
        let mut times = std::iter::once(first).chain(std::iter::repeat(later));
        let server = Scripted::new(move |script| Takes(if script == QUERY { original } else { times.next().unwrap() }));
        let seen = tune(QUERY, server, Terms::default()).await;
        assert_eq!(seen.outcomes(), ["kept"]);
        assert_eq!(seen.tuning.queries[0].proofs[0].timing.seconds_after, [later; 3]);
        // Both its runs count, and the original's second.
        assert!((seen.tuning.queries[0].race_seconds - (first + later + original)).abs() < 0.01);
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_is_raced_on_a_long_job_and_kept_only_if_it_pays() {
    const PLAIN: &str = "SELECT k, count(*) FROM o GROUP BY k";
    for (job, with_it, outcomes) in [(40.0, 20.0, vec!["kept"]), (40.0, 39.9, vec!["dropped"]), (4.0, 2.0, vec![])] {
        let mut server = server(PLAIN, Takes(job), Takes(with_it));
        server.profile = Some(two_totals(job, 0.0));
        server.settings = Settings::from_lines(["hive.optimize.reducededuplication=true"].into_iter());
        let seen = tune(PLAIN, server, Terms::default()).await;
        assert_eq!(seen.tuning.script.contains("reducededuplication=false;"), outcomes == ["kept"]);
        assert_eq!(seen.outcomes(), outcomes);
    }
}

/// It gives the next of some answers each time, by the number of candidates in its brief.
fn suggesting(answers: &'static [&'static str]) -> Terms<'static> {
    let brief = Arc::new(|_: &crate::evidence::Case, tried: &[&crate::evidence::board::Candidate]| {
        answers.get(tried.iter().filter(|own| own.rule.is_none()).count()).unwrap_or(&"NONE").to_string()
    });
    let suggester = Suggester { command: "cat".to_owned(), tries: 9, patience: Duration::from_mins(1), brief };
    Terms { suggester: Some(suggester), ..Terms::default() }
}

/// A paused clock would run past a real process, so the runs here are short.
#[tokio::test]
async fn only_a_suggestion_that_passes_the_whole_proof_is_kept() {
    const PLAIN: &str = "SELECT max(v) AS m FROM o";
    const ANSWERS: [&str; 7] = [
        "INSERT OVERWRITE TABLE o SELECT * FROM o",
        "Here you go!",
        "SELECT max(v) AS m FROM o wrong",
        "SELECT max(v) AS m FROM o slow",
        "SELECT max(v) AS m FROM o today",
        "SELECT max(v) AS m FROM o fast",
        "SELECT max(v) AS m FROM o unasked",
    ];
    let mut server = Scripted::new(|script| match script.rsplit(' ').next() {
        Some("wrong") => GivesOtherRows,
        Some("slow") => Takes(99.0),
        Some("today") => DiffersOnOtherData,
        Some("fast") => Takes(2.0),
        _ => Takes(10.0),
    });
    server.pace = 0.001;
    let seen = tune(PLAIN, server, suggesting(&ANSWERS)).await;
    assert_eq!(seen.outcomes(), ["skipped", "skipped", "dropped", "stopped", "offered", "kept"]);
    assert_eq!(seen.tuning.script, ANSWERS[5]);
    assert!(seen.runs_of(|script| !script.starts_with("SELECT") || script.ends_with("unasked")).is_empty());
    assert!(seen.tuning.offers[0].facts[0].starts_with("It holds today, but not if"));
    let verdicts = seen.tuning.queries[0].board.iter().map(|own| own.verdict()).collect::<Vec<_>>();
    assert_eq!(verdicts[2..], ["other rows", "too slow", "only today", "proven 5.0×"]);
}

#[tokio::test]
async fn a_suggestion_takes_the_place_of_the_searchs_winner_only_if_it_is_faster() {
    const ANSWER: &str = "SELECT count(if(k = 'a', 1, NULL)) AS a, max(v) AS b FROM o mine";
    for (seconds, outcomes) in [(1.0, ["dropped", "kept"]), (4.0, ["kept", "dropped"])] {
        let mut server = Scripted::new(move |script| {
            Takes([(QUERY, 10.0), (ANSWER, seconds)].iter().find(|own| own.0 == script).map_or(4.0, |own| own.1))
        });
        server.pace = 0.001;
        let seen = tune(QUERY, server, suggesting(&[ANSWER])).await;
        assert_eq!((seen.outcomes(), seen.tuning.script == ANSWER), (outcomes.into(), seconds < 4.0));
        assert_eq!(seen.tuning.queries[0].total().unwrap().speedup(), Some(10.0 / seconds));
    }
}
