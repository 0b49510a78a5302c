//! A page that is open in the browser, as a reader sees it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::support::Desk;

pub const ROW_HEIGHT: f64 = 19.0;

pub struct Page(pub Browser);

impl Page {
    pub fn of(desk: &Desk, arguments: &str) -> Self {
        let mut page = Self(Browser::start());
        page.replace(desk, arguments);
        page
    }

    /// Opens another page in the same browser.
    pub fn replace(&mut self, desk: &Desk, arguments: &str) {
        desk.output(&format!("flamegraph -o page.html {arguments}"));
        self.0.open(&desk.path("page.html"));
    }

    /// Follows a link to a view of the page.
    pub fn go(&mut self, fragment: &str) {
        self.0.evaluate(&format!("location.replace({})", json!(format!("#{fragment}"))));
    }

    /// Runs a script that loads a page. Asked from outside, the browser might not yet know the URL.
    pub fn navigate(&mut self, script: &str) {
        self.0.load("Runtime.evaluate", json!({ "expression": script }));
    }

    /// The text of each such element, with single spaces.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        self.each(selector, "it.innerText.split(/\\s+/).join(' ').trim()")
    }

    /// An expression's value for each such element, which it calls `it`.
    pub fn each(&mut self, selector: &str, expression: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll('{selector}')]");
        serde_json::from_value(self.0.evaluate(&format!("{all}.map(it => String({expression}))")))
            .unwrap()
    }

    /// The tooltip of the frame at a fraction of the width, in a row counted from the root.
    pub fn frame(&mut self, fraction: f64, row: u32) -> String {
        self.0.mouse("mouseMoved", "#flames", fraction, (f64::from(row) + 0.5) * ROW_HEIGHT);
        self.0.text("#tooltip")
    }

    pub fn zoom(&mut self, fraction: f64, row: u32) {
        self.0.drag("#flames", [fraction; 2], (f64::from(row) + 0.5) * ROW_HEIGHT);
    }

    /// The red, green, blue and alpha near the top of that frame, above its text.
    pub fn colour(&mut self, fraction: f64, row: u32) -> Vec<i64> {
        let y = f64::from(row) * ROW_HEIGHT + 2.0;
        let pixel = format!("it.getContext('2d').getImageData(it.width * {fraction}, {y}, 1, 1)");
        let channels = self.each("#flames", &format!("{pixel}.data")).remove(0);
        channels.split(',').map(|channel| channel.parse().unwrap()).collect()
    }

    /// Chooses the option of a menu whose text begins so.
    pub fn choose(&mut self, selector: &str, option: &str) {
        let value = format!("[...it.options].find(o => o.text.startsWith('{option}')).value");
        self.each(
            selector,
            &format!("[it.value = {value}, it.dispatchEvent(new Event('change'))]"),
        );
    }

    /// The browser turns touches into taps in its own time.
    pub fn wait_for(&mut self, selector: &str, text: &str) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.0.text(selector).contains(text) {
            assert!(Instant::now() < deadline, "{selector} has {}", self.0.text(selector));
        }
    }

    pub fn search(&mut self, query: &str) {
        self.0.evaluate("document.activeElement.blur()");
        self.0.press("/");
        self.0.call("Input.insertText", json!({ "text": query }));
    }

    pub fn finish(mut self) {
        self.0.evaluate("0");
        assert!(self.0.errors.is_empty(), "{:?}", self.0.errors);
        let is_local = |url: &String| url.starts_with("file:") || url.starts_with("data:");
        let requests = &self.0.requests;
        assert!(!requests.is_empty() && requests.iter().all(is_local), "{requests:?}");
    }
}

/// The data that a page embeds.
pub fn data_of(html: &str) -> Value {
    let data = html.split_once(r#"id="data">"#).unwrap().1.split_once('<').unwrap().0;
    serde_json::from_str(data).unwrap()
}
