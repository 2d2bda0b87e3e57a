//! Tests of splitting and redacting the collecting script's output.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Returns a file's `content` as it is collected, when the stream arrives `step` bytes at a time.
fn collect(content: &str, step: usize) -> String {
    let settings = LogsSettings::default();
    let redactor = Redactor::default();
    let mut demuxer = LogDemuxer::new("B0", &settings, &redactor);

    let stream = format!("a banner\nB0 file pods/a b\n{content}\nB0 end \n\nB0 done\n");
    for bytes in stream.as_bytes().chunks(step) {
        demuxer.feed(bytes);
    }
    assert!(demuxer.is_done());

    let mut text = String::new();
    for record in demuxer.take_records() {
        assert_eq!(record.file, "pods/a b");
        text += &record.text.unwrap();
    }
    text
}

proptest! {
    #![proptest_config(Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_file_arrives_unchanged_however_the_stream_is_cut(
        unit in "[aé \n]{0,9}",
        times in 0..30_000usize,
        step in 500..40_000usize,
    ) {
        let content = unit.repeat(times);
        prop_assume!(content.contains([' ', '\n']) || content.is_ascii());

        prop_assert!(collect(&content, step) == content);
    }
}

#[test]
fn a_private_key_is_hidden_even_across_records() {
    let key = "-----BEGIN EC PRIVATE KEY-----\nhunter2\nhunter2\n-----END EC PRIVATE KEY-----\n";
    let filler = "x\n".repeat(CHUNK_BYTES / 2 - 18);

    let collected = collect(&format!("{filler}{key}after"), 7);
    assert_eq!(collected.strip_prefix(&filler), Some("[redacted]\nafter"));
}

#[test]
fn labeled_secrets_are_hidden() {
    let cases = [
        (
            "join --token abcdef.0123456789abcdef x",
            "join --token [redacted] x",
        ),
        ("DB_PASSWORD=hunter2 ok", "DB_PASSWORD=[redacted] ok"),
        (
            r#"{"password": "hunter 2", "token":"t"}"#,
            r#"{"password": "[redacted]", "token":"[redacted]"}"#,
        ),
        (
            "Authorization: Bearer hunter2",
            "Authorization: Bearer [redacted]",
        ),
        (
            "https://me:hunter2@proxy:3128",
            "https://me:[redacted]@proxy:3128",
        ),
        (
            "client-key-data: LS0tLS1CRUdJTi",
            "client-key-data: [redacted]",
        ),
        (
            "Using certificate key:\n0123abcd\nnext",
            "Using certificate key:\n[redacted]\nnext",
        ),
        (
            "client_secret: a&b token: hunter2hunter2hunter2",
            "client_secret: [redacted] token: [redacted]",
        ),
    ];

    for (line, expected) in cases {
        assert_eq!(collect(line, 5), expected);
    }
}

#[test]
fn errors_that_only_mention_a_secret_are_kept() {
    for line in [
        "expected -----BEGIN PRIVATE KEY----- header\nnext",
        "failed to get secret: not found",
    ] {
        assert_eq!(collect(line, 5), line);
    }
}

#[test]
fn many_short_lines_are_truncated_only_if_their_command_has_a_line_limit() {
    let settings = LogsSettings::default();
    let redactor = Redactor::default();
    let lines = "x\n".repeat(max_lines(&settings) as usize);

    for (directive, is_truncated) in [("tail", true), ("file", false)] {
        let mut demuxer = LogDemuxer::new("B", &settings, &redactor);
        demuxer.feed(format!("B {directive} kubelet.log\n{lines}\nB end\n").as_bytes());

        let last = demuxer.take_records().pop().unwrap();
        assert_eq!(last.missing.is_some(), is_truncated, "{directive}");
    }
}
