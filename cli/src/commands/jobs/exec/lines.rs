//! Puts a host's name before each line of its output. A chunk may end in the middle of a line.

use std::collections::BTreeMap;
use std::mem::take;

use muster_messages::api::output::OutputChunk;

use super::results::prefixed;

/// Text for standard output, and for standard error.
type Streams = [String; 2];

/// The lines that have begun, by the host's position, the number of its run, and its name.
#[derive(Default)]
pub(super) struct Lines(BTreeMap<(usize, u32, String), Streams>);

impl Lines {
    /// Returns the lines that end in this chunk. The end of the command ends a line too.
    pub(super) fn add(&mut self, chunk: &OutputChunk) -> Streams {
        let key = (chunk.index, chunk.run, chunk.target.clone());
        let [stdout, stderr] = self.0.entry(key).or_default();

        let ended = [(stdout, &chunk.stdout), (stderr, &chunk.stderr)].map(|(held, text)| {
            let unended = match chunk.exit_status {
                Some(_) => "",
                None => text.rsplit('\n').next().unwrap_or_default(),
            };
            held.push_str(text);
            if chunk.exit_status.is_none() && unended.len() == text.len() {
                return String::new();
            }
            held.drain(..held.len() - unended.len()).collect()
        });
        with_name(&chunk.target, &ended)
    }

    /// Returns the lines that have not ended.
    pub(super) fn finish(&mut self) -> Streams {
        let [mut stdout, mut stderr] = Streams::default();
        for ((_, _, name), held) in take(&mut self.0) {
            let lines = with_name(&name, &held);
            stdout += &lines[0];
            stderr += &lines[1];
        }
        [stdout, stderr]
    }
}

fn with_name(name: &str, [stdout, stderr]: &Streams) -> Streams {
    [
        prefixed(&format!("{name} | "), stdout),
        prefixed(&format!("{name} ! "), stderr),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_stays_whole_across_chunks() {
        let mut lines = Lines::default();
        let mut add = |index, text: &str, exit_status| {
            let mut chunk = OutputChunk::default();
            chunk.index = index;
            chunk.target = format!("h{index}");
            chunk.stdout = text.to_owned();
            chunk.exit_status = exit_status;
            lines.add(&chunk).concat()
        };

        assert_eq!(add(0, "one\nt", None), "h0 | one\n");
        assert_eq!(add(1, "other", None), "");
        assert_eq!(add(0, "w", None), "");
        assert_eq!(add(0, "o\nthree", None), "h0 | two\n");
        assert_eq!(add(0, "", Some(0)), "h0 | three\n");
        assert_eq!(lines.finish(), ["h1 | other\n", ""]);
    }
}
