//! An axum service that profiles itself under its own load, and then says what it found.
//!
//! ```sh
//! cargo run --release --example service [SECONDS]
//! ```

mod load;
mod shop;

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use pilotlight::profile::{Kind, Profile};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // This line is all that a service needs. The rest shows what it records.
    let agent = pilotlight::agent::start();

    let seconds = std::env::args().nth(1).map_or(Ok(5), |text| text.parse());
    let seconds = seconds.map_err(|_| "usage: service [SECONDS]")?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, shop::router()).into_future());
    println!(
        "Serving http://{address} under load for {seconds} s, as process {}",
        std::process::id()
    );
    let requests = load::run(address, Duration::from_secs(seconds)).await?;
    println!("Served {requests} requests\n");

    if let Ok(profile) = agent.history(Kind::Cpu) {
        print_hottest(&profile);
    }
    agent.stop()?;
    let status = agent.status();
    println!("{status}");
    if let Some(directory) = status.directory.filter(|directory| directory.exists()) {
        println!("\nThe pprof files are in {}", directory.display());
    }
    Ok(())
}

fn print_hottest(profile: &Profile) {
    const CPU: usize = 1;
    let mut times = HashMap::<&str, (i64, i64)>::new();
    for sample in profile.samples() {
        let lines = sample.stack.iter().flat_map(|&frame| profile.location(frame).lines);
        let mut names: Vec<_> = lines.map(|line| profile.function_name(line.function)).collect();
        if let Some(leaf) =
            names.first().filter(|_| !profile.location(sample.stack[0]).lines.is_empty())
        {
            times.entry(leaf).or_default().0 += sample.values[CPU];
        }
        names.sort_unstable();
        names.dedup();
        names.into_iter().for_each(|name| times.entry(name).or_default().1 += sample.values[CPU]);
    }
    let percent = |time| time as f64 * 100.0 / profile.total(CPU) as f64;
    let print = |title: &str, rows: &[(&str, (i64, i64))]| {
        println!("  self  total  {title}");
        for (name, (own, total)) in rows {
            println!("{:5.1}% {:5.1}%  {name:.84}", percent(*own), percent(*total));
        }
        println!();
    };
    let mut rows: Vec<_> = times.into_iter().collect();
    rows.sort_by_key(|&(name, (own, _))| (-own, name));
    print("hottest functions", &rows[..rows.len().min(10)]);
    rows.retain(|(name, _)| name.starts_with("service::shop::"));
    rows.sort_by_key(|&(name, (_, total))| (-total, name));
    print("the service's own functions", &rows[..rows.len().min(5)]);
}
