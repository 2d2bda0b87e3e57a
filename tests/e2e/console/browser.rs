//! Chromium, driven through `browser.py`.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::Console;
use crate::support::repository;

pub(super) struct Browser {
    driver: RefCell<(Child, BufReader<ChildStdout>)>,
    url: String,
}

impl Browser {
    /// Starts a browser, and opens the console's login link in it.
    pub(super) fn log_in(console: &Console) -> Self {
        let mut driver = Command::new("browser-python")
            .arg(repository().join("tests/e2e/console/browser.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/setup browser installs the driver");
        let replies = BufReader::new(driver.stdout.take().unwrap());

        let browser = Self {
            driver: RefCell::new((driver, replies)),
            url: console.url.clone(),
        };
        assert_eq!(browser.call(json!(["open", console.login_link()])), 200);
        browser
    }

    /// Calls a method of `browser.py`, given as its name and its arguments.
    #[track_caller]
    pub(super) fn call(&self, call: Value) -> Value {
        let (driver, replies) = &mut *self.driver.borrow_mut();
        writeln!(driver.stdin.as_ref().unwrap(), "{call}").unwrap();

        let mut line = String::new();
        replies.read_line(&mut line).unwrap();
        let mut reply: Value = serde_json::from_str(&line).unwrap();
        if let Some(error) = reply["error"].as_str() {
            panic!("{call}: {error}");
        }
        reply["result"].take()
    }

    /// Opens a page of the console, and returns its HTTP status.
    #[track_caller]
    pub(super) fn open(&self, path: &str) -> u64 {
        let status = self.call(json!(["open", format!("{}{path}", self.url)]));
        status.as_u64().unwrap()
    }

    /// Follows a link or submits a form, from the keyboard.
    #[track_caller]
    pub(super) fn press(&self, name: &str) {
        self.call(json!(["press", name]));
    }

    /// Waits until the first element that matches a CSS selector has this text. It reloads nothing.
    #[track_caller]
    pub(super) fn wait_for(&self, selector: &str, text: &str) {
        self.call(json!(["wait_for", selector, text]));
    }

    /// Returns the visible text of all elements that match a CSS selector.
    #[track_caller]
    pub(super) fn text(&self, selector: &str) -> String {
        self.call(json!(["text", selector]))
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub(super) fn evaluate(&self, script: &str) -> Value {
        self.call(json!(["evaluate", script]))
    }

    /// Counts the pages that have been loaded.
    pub(super) fn load_count(&self) -> Value {
        self.call(json!(["load_count"]))
    }

    /// Asserts that the page is accessible in both themes and on a phone, and that no script has failed.
    #[track_caller]
    pub(super) fn assert_usable(&self, name: &str) {
        assert!(!self.text("main").contains("could not be shown"), "{name}");
        assert_eq!(
            self.call(json!(["usability_problems", name])),
            json!([]),
            "{name}"
        );
        assert_eq!(self.call(json!(["take_complaints"])), json!([]), "{name}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // `wait` closes the driver's input, which makes it end the browser.
        let _ = self.driver.get_mut().0.wait();
    }
}
