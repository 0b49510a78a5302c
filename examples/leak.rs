//! A service with a slow leak, hidden under several hundred times as much short-lived memory, and
//! with one brief spike.
//!
//! ```sh
//! cargo run --release --example leak [SECONDS]
//! ```
//!
//! It ends by printing the commands that find both.

use std::alloc::System;
use std::collections::HashMap;
use std::error::Error;
use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, SystemTime};

#[global_allocator]
static ALLOCATOR: pilotlight::heap::Allocator<System> = pilotlight::heap::Allocator::new(System);

const REQUESTS_A_SECOND: u32 = 4000;

fn main() -> Result<(), Box<dyn Error>> {
    let seconds = std::env::args().nth(1).map_or(Ok(10), |text| text.parse());
    let seconds: u16 = seconds.map_err(|_| "usage: leak [SECONDS]")?;
    let agent = pilotlight::agent::start();

    let (catalog, pages) = (load_catalog(), vec![Vec::new(); 32]);
    let mut shop = Shop { catalog, pages, sessions: HashMap::new() };
    shop.serve_all(0..REQUESTS_A_SECOND / 2);
    // A real service runs for many windows. This one closes its first by hand.
    agent.flush()?;
    let warm = humantime::format_rfc3339_millis(SystemTime::now());
    shop.export_catalog();
    shop.serve_all(REQUESTS_A_SECOND..REQUESTS_A_SECOND * (u32::from(seconds) + 1));

    println!("To see what has grown since the service warmed up:\n");
    println!("pilotlight diff --service leak --kind heap ..{warm} {warm}..");
    println!("\nTo see what filled the memory for a moment:\n");
    println!("pilotlight report --service leak --peak");
    Ok(())
}

struct Shop {
    /// The largest thing in memory, and no leak.
    catalog: Vec<Vec<u8>>,
    /// A cache, which has a bound.
    pages: Vec<Vec<u8>>,
    sessions: HashMap<u32, Vec<u8>>,
}

// The `inline(never)` attributes keep these functions' names in a build with no debug info.

#[inline(never)]
fn load_catalog() -> Vec<Vec<u8>> {
    let mut catalog = Vec::new();
    for product in 0..2000 {
        catalog.push(vec![product as u8; 32 << 10]);
    }
    catalog
}

impl Shop {
    fn serve_all(&mut self, requests: Range<u32>) {
        for request in requests {
            self.serve(request);
            if request % 100 == 0 {
                std::thread::sleep(Duration::from_secs(100) / REQUESTS_A_SECOND);
            }
        }
    }

    fn serve(&mut self, request: u32) {
        self.open_session(request);
        let page = self.render_page(request);
        let place = request as usize % self.pages.len();
        self.pages[place] = page;
        // The mistake: a request that fails leaves its session behind.
        if request % 8 != 7 {
            self.sessions.remove(&request);
        }
    }

    /// The other mistake: it holds three copies of everything, for less than a second.
    #[inline(never)]
    fn export_catalog(&self) {
        let formats = [self.catalog.concat(), self.catalog.concat(), self.catalog.concat()];
        black_box(&formats);
    }

    #[inline(never)]
    fn open_session(&mut self, request: u32) {
        self.sessions.insert(request, vec![1; 8 << 10]);
    }

    #[inline(never)]
    fn render_page(&self, request: u32) -> Vec<u8> {
        let mut page = Vec::new();
        for product in self.catalog.iter().skip(request as usize % 1990).take(10) {
            let picture = black_box(product.clone());
            page.extend_from_slice(&picture[..1000]);
        }
        page
    }
}
