//! `pilotlight merge`

use std::io::{IsTerminal, Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};

use crate::cli::destination::Destination;
use crate::cli::input::{Inputs, Request};
use crate::profile::Profile;

#[derive(Args)]
pub struct Merge {
    /// The gzipped pprof file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Destination,

    #[command(flatten)]
    inputs: Inputs,
}

impl Merge {
    pub fn run(self) -> Result<ExitCode> {
        write_sum(&self.inputs, &self.output)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes the inputs as one pprof file, and returns its contents.
pub(super) fn write_sum(inputs: &Inputs, output: &Destination) -> Result<Profile> {
    ensure!(
        output.path().is_some() || !stdout().is_terminal(),
        "a pprof file is not text: redirect the output, or name a file with -o"
    );
    let request = Request { output: output.path(), keeps_own_patterns: true, ..Request::default() };
    let mut profile = inputs.load(&request)?.into_profile();
    if let Some(selector) = inputs.options.sample_index() {
        profile = profile.select(&[profile.sample_index(Some(selector))?]);
    }
    output.write(|out| out.write_all(&profile.encode_gzip()))?;
    Ok(profile)
}
