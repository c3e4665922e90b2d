//! The built-in programs.

macro_rules! programs {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../programs/", $name, ".ncptl")))),*]
    };
}

/// Each program's name and text.
pub const PROGRAMS: [(&str, &str); 7] =
    programs!["latency", "bandwidth", "burst", "burst-32k", "alternating", "contention", "all-to-all"];

pub fn find(name: &str) -> Option<&'static str> {
    PROGRAMS.iter().find(|(known, _)| *known == name).map(|&(_, text)| text)
}
