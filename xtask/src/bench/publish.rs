//! Writes a section's figures between `<!-- bench:NAME -->` and `<!-- /bench -->` in the docs.

use std::fs;

use anyhow::{Result, bail};

const CLOSE: &str = "<!-- /bench -->";

pub fn replace(section: &str, figures: &str) -> Result<()> {
    let body = format!("{}\n\n{}", figures.trim_end(), machine()?);
    for entry in fs::read_dir(testkit::repository().join("docs"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "md")
            && let Some(page) = spliced(&fs::read_to_string(&path)?, section, &body)
        {
            return Ok(fs::write(path, page)?);
        }
    }
    bail!("no page under docs/ has the marker <!-- bench:{section} -->")
}

fn spliced(page: &str, section: &str, body: &str) -> Option<String> {
    let open = format!("<!-- bench:{section} -->");
    let (before, rest) = page.split_once(&open)?;
    let (_, after) = rest.split_once(CLOSE)?;
    Some(format!("{before}{open}\n{body}\n\nCommand: `./dev bench {section}`.\n{CLOSE}{after}"))
}

fn machine() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let kernel: Vec<&str> = release.split(['.', '-']).take(2).collect();
    let cpus = std::thread::available_parallelism()?;
    Ok(format!(
        "Machine: {cpus} CPUs ({}), Linux {}.",
        model.map_or("unknown", |(_, name)| name),
        kernel.join(".")
    ))
}

#[cfg(test)]
mod tests {
    use super::spliced;

    #[test]
    fn only_the_named_section_is_replaced() {
        let page = "<!-- bench:a -->\nold a\n<!-- /bench -->\n<!-- bench:b -->\nold b\n<!-- /bench -->\nend";
        let new = spliced(page, "b", "new").unwrap();
        assert!(
            new.contains("old a") && new.contains("new") && !new.contains("old b") && new.ends_with("end")
        );
        assert_eq!(spliced(page, "c", "new"), None);
    }
}
