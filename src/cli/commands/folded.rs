//! `pilotlight folded`

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::cli::destination::Destination;
use crate::cli::input::{Inputs, LoadRequest};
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
    pub fn run(self) -> Result<()> {
        let request = LoadRequest { output: self.output.path(), ..LoadRequest::default() };
        let profile = self.inputs.load(&request)?.into_profile();
        let event = Event::new(&profile, self.inputs.options.sample_index())?;
        self.output.write(|out| write_folded(event, out))
    }
}
