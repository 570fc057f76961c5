//! How far a statement has come, by its log.

#[derive(Debug, Default)]
pub struct Milestones {
    /// Past compiling and its locks, and its thread has not yet logged an end.
    pub executing: bool,
    pub job_runs: bool,
}

impl Milestones {
    pub fn note(&mut self, lines: &[String]) {
        for line in lines {
            if line.contains("Completed executing command(") || line.contains(") has been interrupted after ") {
                self.executing = false;
            } else if line.contains("Executing command(") {
                self.executing = true;
            }
            self.job_runs |= line.contains("Status: Running");
        }
    }
}
