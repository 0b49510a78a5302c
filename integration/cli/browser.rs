//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Chromium takes commands on descriptor 3 and answers on 4. As root it has no sandbox to use.
const LAUNCH: &str = r#"
    [ "$(id -u)" = 0 ] && set -- "$@" --no-sandbox
    exec timeout 900 "${CHROMIUM:-chromium}" --headless --disable-gpu --no-first-run \
        --disable-background-networking --disable-component-update --disable-sync \
        --remote-debugging-pipe "$@" 3<&0 4>&1 >/dev/null 2>&1"#;

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    /// Uncaught exceptions and console errors.
    pub errors: Vec<Value>,
    /// Every URL that the page asked for.
    pub requests: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut child = Command::new("sh")
            .args(["-c", LAUNCH, "sh", &format!("--user-data-dir={}", profile.path().display())])
            .env("TZ", "UTC")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let (errors, requests) = (Vec::new(), Vec::new());
        let mut browser = Self {
            child,
            answers,
            session: Value::Null,
            calls: 0,
            errors,
            requests,
            _profile: profile,
        };
        let target =
            browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let attach = json!({ "targetId": target, "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let screen =
            json!({ "width": 1400, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{call}\0")
    }

    fn receive_until(&mut self, is_awaited: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium is not installed, or has ended");
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            let params = &message["params"];
            match message["method"].as_str() {
                _ if is_awaited(&message) => return message,
                Some("Runtime.exceptionThrown") => self.errors.push(params.clone()),
                Some("Log.entryAdded") if params["entry"]["level"] == "error" => {
                    self.errors.push(params.clone())
                }
                Some("Network.requestWillBeSent") => {
                    self.requests.push(params["request"]["url"].as_str().unwrap().to_owned());
                }
                _ => {}
            }
        }
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).unwrap();
        let id = self.calls;
        let mut answer = self.receive_until(|message| message["id"] == id);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    pub fn open(&mut self, page: &Path) {
        self.load("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
    }

    /// Makes a call that loads a page, and waits for the page.
    pub fn load(&mut self, method: &str, params: Value) {
        self.send(method, params).unwrap();
        self.receive_until(|message| message["method"] == "Page.loadEventFired");
    }

    /// The value of a JavaScript expression, once the page has drawn what it had to.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let drawn =
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))";
        let expression = format!("{drawn}.then(() => ({expression}))");
        let call = json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut outcome = self.call("Runtime.evaluate", call);
        assert!(outcome["exceptionDetails"].is_null(), "{outcome}");
        outcome["result"]["value"].take()
    }

    /// What a script and the drawing after it cost, once the `Performance` domain is enabled.
    pub fn cpu_seconds(&mut self, script: &str) -> f64 {
        let [before, after] = ["0", script].map(|script| {
            self.evaluate(script);
            self.evaluate("0");
            let metrics = self.call("Performance.getMetrics", json!({}));
            let mut metrics = metrics["metrics"].as_array().unwrap().iter();
            metrics.find(|metric| metric["name"] == "TaskDuration").unwrap()["value"]
                .as_f64()
                .unwrap()
        });
        after - before
    }

    /// What a reader sees in an element, with single spaces.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector('{selector}').innerText"));
        text.as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn point(&mut self, selector: &str, fraction: f64, y: f64) -> (f64, f64) {
        let bounds = self.evaluate(&format!(
            "document.querySelector('{selector}').getBoundingClientRect().toJSON()"
        ));
        let [left, width, top] = ["left", "width", "top"].map(|key| bounds[key].as_f64().unwrap());
        (left + width * fraction, top + y)
    }

    /// Sends a mouse event at a fraction of an element's width, `y` pixels below its top.
    pub fn mouse(&mut self, event: &str, selector: &str, fraction: f64, y: f64) {
        let (x, y) = self.point(selector, fraction, y);
        self.call(
            "Input.dispatchMouseEvent",
            json!({ "type": event, "x": x, "y": y, "button": "left", "clickCount": 1 }),
        );
    }

    pub fn drag(&mut self, selector: &str, [from, to]: [f64; 2], y: f64) {
        for (event, fraction) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)]
        {
            self.mouse(event, selector, fraction, y);
        }
    }

    /// Presses a key, such as `Enter` or `Shift+ArrowLeft`.
    pub fn press(&mut self, key: &str) {
        const SHIFT: u8 = 8;
        self.evaluate("0");
        let (key, modifiers) = key.strip_prefix("Shift+").map_or((key, 0), |key| (key, SHIFT));
        let code = if key == "Tab" { 9 } else { 0 };
        for event in ["keyDown", "keyUp"] {
            let event = json!({
                "type": event, "key": key, "modifiers": modifiers, "windowsVirtualKeyCode": code,
            });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Moves a finger through fractions of an element's width, `y` pixels below its top.
    pub fn touch(&mut self, selector: &str, fractions: &[f64], y: f64) {
        let points = Vec::from_iter(fractions.iter().map(|&it| self.point(selector, it, y)));
        for (step, (x, y)) in points.into_iter().enumerate() {
            let event = if step == 0 { "touchStart" } else { "touchMove" };
            let event = json!({ "type": event, "touchPoints": [{ "x": x, "y": y }] });
            self.call("Input.dispatchTouchEvent", event);
        }
        self.call("Input.dispatchTouchEvent", json!({ "type": "touchEnd", "touchPoints": [] }));
    }

    pub fn click(&mut self, selector: &str) {
        self.drag(selector, [0.5, 0.5], 6.0);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = Value::Null;
        let _ = self.send("Browser.close", json!({}));
        let _ = self.child.wait();
    }
}
