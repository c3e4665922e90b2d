//! The comments that open a log. They hold nothing of the environment.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::language::{self, Job};
use crate::transport::{Error, Transport};

const MAX_COMMENT_BYTES: u64 = 1 << 20;

/// Keys and values, under the original's keys where it has them.
pub fn comments(job: &Job, transport: &dyn Transport) -> Result<Vec<(String, String)>, Error> {
    let system = rustix::system::uname();
    let text = |field: &std::ffi::CStr| field.to_string_lossy().into_owned();
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let facts = [
        ("coNCePTuaL version", "1.5".to_owned()),
        ("coNCePTuaL backend", format!("trimtab {}", env!("CARGO_PKG_VERSION"))),
        ("Transport", transport.describe()),
        ("Command line", words.join(" ")),
        ("Number of tasks", job.tasks().to_string()),
        ("Rank (0<=P<tasks)", transport.task().to_string()),
        ("Host name", text(system.nodename())),
        ("Operating system", format!("{} {}", text(system.sysname()), text(system.release()))),
        ("CPU architecture", text(system.machine())),
        ("CPU count", std::thread::available_parallelism().map_or("unknown".into(), |it| it.to_string())),
        ("OS page size", format!("{} bytes", rustix::param::page_size())),
        ("Random-number seed", (job.options.seed.unwrap_or(0) as i64).to_string()),
    ];
    let mut comments: Vec<_> = facts.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    let parameters = job.program.tree.parameters.iter().zip(&job.options.values);
    comments.extend(parameters.map(|(parameter, value)| (parameter.description.clone(), value.to_string())));
    let mut plain = 0;
    for comment in &job.options.comments {
        let (origin, lines) = if let Some(path) = comment.strip_prefix('@') {
            let lines = language::read_text(Path::new(path), MAX_COMMENT_BYTES);
            (format!("Contents of {path}"), lines.map_err(|error| Error::Failed(error.to_string()))?)
        } else if let Some(script) = comment.strip_prefix('!') {
            let output = Command::new("sh").args(["-c", script]).stderr(Stdio::inherit()).output();
            let output =
                output.map_err(|cause| Error::Io { doing: format!("cannot run {script}"), cause })?;
            (format!("Output of '{script}'"), String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            plain += 1;
            comments.push((format!("User comment {plain}"), comment.clone()));
            continue;
        };
        let origin = origin.replace(':', ".");
        comments.extend(
            (1..).zip(lines.lines()).map(|(at, line)| (format!("{origin}, line {at}"), line.to_owned())),
        );
    }
    Ok(comments)
}
