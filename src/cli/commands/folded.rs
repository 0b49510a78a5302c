//! `pilotlight folded`

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::cli::destination::Destination;
use crate::cli::input::{Inputs, LoadRequest};
use crate::cli::mine::Mine;
use crate::report::{Callee, Event, write_folded};

#[derive(Args)]
pub struct Folded {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", value_hint = ValueHint::FilePath)]
    output: Destination,

    #[command(flatten)]
    mine: Mine,

    #[command(flatten)]
    inputs: Inputs,
}

impl Folded {
    pub fn run(self) -> Result<()> {
        let request = LoadRequest { output: self.output.path(), ..LoadRequest::default() };
        let mut loaded = self.inputs.load(&request)?;
        self.mine.apply(&mut [&mut loaded], Callee::AsLeaf)?;
        let profile = loaded.into_profile();
        let event = Event::new(&profile, self.inputs.options.sample_index())?;
        self.output.write(|out| write_folded(event, out))
    }
}
