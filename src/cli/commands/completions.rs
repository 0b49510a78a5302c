//! `pilotlight completions`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::cli::destination::Destination;

#[derive(Args)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        // The generator panics on a failed write, so it gets a writer that cannot fail.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut crate::cli::Arguments::command(),
            "pilotlight",
            &mut script,
        );
        Destination::Stdout.write(|out| out.write_all(&script))?;
        Ok(ExitCode::SUCCESS)
    }
}
