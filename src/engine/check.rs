//! Plans and analyses every query of some scripts.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::{Command, Engine, Event, Problem, Source, is_fatal, measurable, run_cost, run_warning};
use crate::evidence::Case;
use crate::evidence::run::Method;
use crate::evidence::session::{EDITED, Revision, Session};
use crate::rules::{self, Analysis};
use crate::syntax::script::Script;

pub struct Check {
    /// A file that could not be read is reported beside the others.
    pub sources: Vec<Result<Source>>,
    pub options: rules::Options,
    /// How to get actual rows. Without this and `probe`, no data is read.
    pub measure: Option<Method>,
    pub probe: bool,
}

#[derive(Default)]
pub struct Found {
    pub checked: Vec<Checked>,
    pub session: Session,
    pub errors: Vec<anyhow::Error>,
}

/// One query, with what the rules made of it.
pub struct Checked {
    pub source: String,
    pub case: Arc<Case>,
    pub analysis: Analysis,
}

impl Checked {
    /// `report.sql:3`
    pub fn place(&self) -> String {
        self.case.line().map_or(self.source.clone(), |line| format!("{}:{line}", self.source))
    }

    /// The latest revision of each query of a session.
    pub fn heads(session: &Session, options: &rules::Options) -> Vec<Checked> {
        let checked = |index: usize| {
            let Revision { source, case, .. } = session.revisions[index].clone();
            Checked { source, analysis: rules::analyse(&case, options), case }
        };
        session.heads().into_iter().map(checked).collect()
    }
}

impl Command for Check {
    type Output = Found;

    async fn run(mut self, engine: &mut Engine) -> Result<Found> {
        engine.hive.connect().await?;
        let (mut found, sources) = (Found::default(), std::mem::take(&mut self.sources));
        let work = async |engine: &mut Engine, source: &Source, query| self.one_query(engine, source, query).await;
        engine.each_query(sources, work, &mut found.checked, &mut found.errors).await;
        for Checked { source, case, .. } in &found.checked {
            found.session.add(source, EDITED, false, Case::clone(case));
        }
        found.session.draft = found.session.case().map(|case| case.script.clone()).unwrap_or_default();
        Ok(found)
    }
}

impl Check {
    async fn one_query(&self, engine: &mut Engine, source: &Source, query: usize) -> Result<Checked> {
        let mut case = engine.plan(&source.text, query).await?;
        match self.measure.map(|method| (method, measurable(&case))) {
            Some((_, Err(reason))) => case.gaps.push(reason.to_string()),
            Some((method, Ok(_))) => {
                let cost = run_cost(&case).join("\n  ");
                engine.say(format!("Running {} ({}). It reads:\n  {cost}", source.name, method.describe()));
                run_warning(&case, method).into_iter().for_each(|warning| (engine.listener)(Event::Warning(warning)));
                case.run = Some(engine.hive.measure(&case, method, &mut engine.observer).await?);
            }
            None => {}
        }
        let wanted = |analysis: &Analysis| if self.probe { analysis.pending_probes() } else { Vec::new() };
        let mut analysis = engine.analyse(&mut case, &self.options, wanted).await?;
        engine.vet(&case, &mut analysis.findings).await?;
        Ok(Checked { source: source.name.clone(), case: case.into(), analysis })
    }
}

impl Engine {
    /// A bad file or query does not stop the rest. A lost server does.
    pub(super) async fn each_query<T>(
        &mut self,
        sources: Vec<Result<Source>>,
        mut work: impl AsyncFnMut(&mut Engine, &Source, usize) -> Result<T>,
        done: &mut Vec<T>,
        errors: &mut Vec<anyhow::Error>,
    ) {
        let alone = sources.len() == 1;
        for source in sources {
            let Ok(source) =
                source.and_then(|source| source.ensure_sql().map(|()| source)).map_err(|error| errors.push(error))
            else {
                continue;
            };
            let queries = Script::new(&source.text, &self.target.variables).queries().count();
            // Among many files, some hold only DDL.
            errors.extend(
                (queries == 0 && alone)
                    .then(|| anyhow!("{}: there is no query to plan; write a SELECT or an INSERT", source.name)),
            );
            for query in 0..queries {
                match work(self, &source, query).await {
                    Ok(outcome) => done.push(outcome),
                    Err(error) => {
                        let fatal = is_fatal(&error);
                        errors.push(Problem::in_source(error, &source.name, &source.text));
                        if fatal {
                            return;
                        }
                    }
                }
            }
        }
    }
}
