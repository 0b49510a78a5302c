//! `pilotlight folded`

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::cli::destination::Destination;
use crate::cli::input::{Inputs, Request};
use crate::report::{Event, write_folded};

#[derive(Args)]
pub struct Folded {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", value_hint = ValueHint::FilePath)]
    output: Destination,

    #[command(flatten)]
    inputs: Inputs,
}

impl Folded {
    pub fn run(self) -> Result<ExitCode> {
        let request = Request { output: self.output.path(), ..Request::default() };
        let profile = self.inputs.load(&request)?.into_profile();
        let event = Event::new(&profile, self.inputs.options.sample_index())?;
        self.output.write(|out| write_folded(event, out))?;
        Ok(ExitCode::SUCCESS)
    }
}
