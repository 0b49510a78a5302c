//! An axum service that profiles itself under its own load, and then says what it found.
//!
//! ```sh
//! cargo run --release --example service [SECONDS]
//! ```

mod load;
mod shop;

use std::error::Error;
use std::time::Duration;

use pilotlight::profile::{Kind, Profile};
use pilotlight::report::{Classes, Event, Hierarchy, Layout, percent};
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
    let requests = load::run(address, Duration::from_secs(seconds)).await?.len();
    println!("Served {requests} requests\n");

    if let Ok(profile) = agent.history(Kind::Cpu) {
        print_hottest(&profile)?;
    }
    agent.stop()?;
    let status = agent.status();
    println!("{status}");
    if let Some(directory) = status.dir.filter(|directory| directory.exists()) {
        println!("\nThe pprof files are in {}", directory.display());
        println!(
            "To see which of its own functions are to blame: pilotlight report --service service"
        );
    }
    Ok(())
}

fn print_hottest(profile: &Profile) -> Result<(), Box<dyn Error>> {
    let classes = Classes::single(Event::new(profile, None)?);
    let all = profile.total(profile.sample_index(None)?);
    println!("  self  total  hottest functions");
    for row in Hierarchy::new(&classes, &Layout::default()).rows().iter().take(10) {
        let [own, total] = [row.weights[0].own, row.weights[0].total].map(|it| percent(it, all));
        println!("{own:5.1}% {total:5.1}%  {:.80}", row.names[0]);
    }
    println!();
    Ok(())
}
