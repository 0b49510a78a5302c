//! `pilotlight merge`

use std::io::{IsTerminal, stdout};

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};

use crate::cli::destination::Destination;
use crate::cli::input::{Inputs, LoadRequest};
use crate::cli::terminal;
use crate::profile::Profile;

#[derive(Args)]
pub struct Merge {
    /// The gzipped pprof file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) output: Destination,

    #[command(flatten)]
    pub(super) inputs: Inputs,
}

impl Merge {
    /// Returns what it wrote.
    pub fn run(&self) -> Result<Profile> {
        let output = self.output.path();
        ensure!(
            output.is_some() || !stdout().is_terminal(),
            "a pprof file is not text: redirect the output, or name a file with -o"
        );
        let request = LoadRequest { output, is_verbatim: true, ..LoadRequest::default() };
        let loaded = self.inputs.load(&request)?;
        if let Some(ended) = loaded.parts[0].summary.describe_ended() {
            terminal::warning(format_args!("the memory in use {ended}"));
        }
        let mut profile = loaded.into_profile();
        if let Some(selector) = self.inputs.options.sample_index() {
            profile = profile.select(profile.samples(), &[profile.sample_index(Some(selector))?]);
        }
        let file = profile.encode_gzip();
        self.output.write(|out| out.write_all(&file))?;
        Ok(profile)
    }
}
