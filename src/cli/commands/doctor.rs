//! `pilotlight doctor`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueHint};
use console::Style;

use crate::agent::{self, Verdict};
use crate::cli::terminal::Page;

#[derive(Args)]
#[command(after_help = "Run it as the service's user, with the service's environment.")]
pub struct Doctor {
    /// The service's executable, to check its unwind tables and symbols too
    #[arg(value_hint = ValueHint::FilePath)]
    program: Option<PathBuf>,
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let findings = agent::builder().check(self.program.as_deref());
        let mut page = Page::new();
        for finding in &findings {
            let (mark, style) = match finding.verdict {
                Verdict::Ok => ("ok", Style::new().green()),
                Verdict::Warn => ("warn", Style::new().yellow()),
                Verdict::Fail => ("FAIL", Style::new().red().bold()),
            };
            page.item(&format!("{mark:5} {:10} ", finding.topic), &style, &finding.message);
        }
        page.print()?;
        let has_failed = findings.iter().any(|finding| finding.verdict > Verdict::Warn);
        Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
