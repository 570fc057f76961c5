//! Has the server compile each fix before it is offered.

use anyhow::Result;

use super::{Collector, is_fatal};
use crate::evidence::Case;
use crate::rules::Finding;

impl Collector {
    /// An edit that the server refuses, such as a setting outside its whitelist, becomes advice.
    pub async fn vet(&mut self, case: &Case, findings: &mut [Finding]) -> Result<()> {
        for fix in findings.iter_mut().flat_map(|finding| &mut finding.fixes) {
            let Some(script) = fix.script() else { continue };
            match self.accepts(script, case.query).await {
                Ok(()) => {}
                Err(error) if is_fatal(&error) => return Err(error),
                Err(error) => fix.withdraw(format!("The server refuses this edit: {error}")),
            }
        }
        Ok(())
    }
}
