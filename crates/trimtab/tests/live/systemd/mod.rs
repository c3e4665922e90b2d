//! The packages and the agent's unit, under a real systemd.

mod node;

use testkit::{Trial, until};
use trimtab_host::Process;

use crate::bed::*;
use node::Node;

const POLICY: &str = "only = [\"/var/tmp\"]\nreadahead.device_scope = true";
const SERVICE: &str = "[[service]]\nunit = \"db.service\"";
const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants/trimtab-agent.service";
const DEB: &str = "dpkg --install /var/tmp/*.deb";

fn write_policy(node: &Node, more: &str) {
    node.sh(&format!("echo '{POLICY}\n{more}' >/etc/trimtab/agent.toml"));
}

fn install_and_enable(node: &Node, install: &str) {
    node.sh(install);
    assert_eq!((node.agent("ActiveState").as_str(), node.has(ENABLED)), ("inactive", false));
    node.sh("trimtab agent check");
    write_policy(node, "");
    // It answers as soon as systemd says that it has started.
    node.sh("systemctl enable --now trimtab-agent; trimtab agent status");
}

#[track_caller]
fn nothing_is_left(node: &Node, reader: Process) {
    assert_eq!((value(reader, FIRST), node.bed.disk_value(), reader.is_alive()), (DEFAULT, DEFAULT, true));
    assert_eq!(node.sh("ls /run/trimtab/runs"), "");
}

fn add_a_service(node: &mut Node) -> Process {
    let reader = node.start_reader("db", "");
    write_policy(node, SERVICE);
    node.sh("systemctl reload trimtab-agent");
    settles_low(reader, FIRST);
    reader
}

/// The agent starts again, with the operator's policy.
fn upgrade(node: &Node, command: &str, reader: Process) {
    let before = node.agent("MainPID");
    node.sh(command);
    assert_eq!((node.agent("ActiveState").as_str(), node.has(ENABLED)), ("active", true));
    assert_ne!(node.agent("MainPID"), before);
    settles_low(reader, FIRST);
}

fn a_user_is_served_and_no_end_of_the_agent_leaves_a_setting() {
    let mut node = Node::boot();
    install_and_enable(&node, DEB);
    let verified = node.try_sh("systemd-analyze verify trimtab-agent.service").succeeded();
    assert!(!verified.stderr.contains("trimtab"), "{}", verified.stderr);

    let tuned_job = |node: &mut Node, unit| {
        let reader = node.start_reader(unit, "trimtab run --only /var/tmp --scope device --no-memory --");
        settles("both are changed", || value(reader, FIRST) < DEFAULT && node.bed.disk_value() < DEFAULT);
        reader
    };
    let reader = tuned_job(&mut node, "first");
    node.sh("systemctl restart trimtab-agent");
    nothing_is_left(&node, reader);
    node.sh("systemctl stop first");

    // With every process killed and no restart to come, only ExecStopPost can restore.
    let reader = tuned_job(&mut node, "second");
    node.sh("mkdir /run/systemd/system/trimtab-agent.service.d
         printf '[Service]\\nRestart=no\\n' >/run/systemd/system/trimtab-agent.service.d/once.conf
         systemctl daemon-reload
         systemctl kill --signal=KILL trimtab-agent");
    until("the unit has failed", || node.agent("ActiveState") == "failed");
    nothing_is_left(&node, reader);
    node.sh("systemctl stop second; systemctl start trimtab-agent");

    let reader = node.start_reader("db", "");
    node.start("attach", "trimtab attach --only /var/tmp --unit db");
    settles_low(reader, FIRST);
    node.sh("systemctl stop trimtab-agent");
    nothing_is_left(&node, reader);
    assert!(!node.has("/run/trimtab-agent"));
    assert_eq!(node.agent("Result"), "success");
}

fn the_deb_tunes_a_service_through_reload_crash_upgrade_and_purge() {
    let mut node = Node::boot();
    install_and_enable(&node, DEB);
    let reader = add_a_service(&mut node);

    let first = node.agent("MainPID");
    write_policy(&node, "max_jobs = \"many\"");
    node.try_sh("systemctl reload trimtab-agent").refused("failed");
    until("the journal names the line", || node.log().contains("agent.toml, line 3: "));
    assert_eq!((node.agent("ActiveState").as_str(), &node.agent("MainPID")), ("active", &first));
    write_policy(&node, SERVICE);

    node.sh(&format!("kill -KILL {first}"));
    until("it is started again", || node.agent("NRestarts") == "1" && node.agent("ActiveState") == "active");
    settles_low(reader, FIRST);

    upgrade(&node, DEB, reader);
    node.sh("dpkg --remove trimtab");
    nothing_is_left(&node, reader);
    node.sh("test -f /etc/trimtab/agent.toml; ls /var/lib/trimtab/results/*/*/summary.json");
    node.sh("mkdir /var/lib/trimtab/results/another-node; dpkg --purge trimtab");
    assert!(!node.has("/etc/trimtab") && !node.has(ENABLED));
    assert_eq!(node.sh("ls /var/lib/trimtab/results"), "another-node");
}

fn the_rpm_tunes_a_service_through_upgrade_and_removal() {
    let mut node = Node::boot();
    install_and_enable(&node, "rpm --install --nodeps /var/tmp/*.rpm");
    let reader = add_a_service(&mut node);
    upgrade(&node, "rpm --reinstall --nodeps /var/tmp/*.rpm", reader);
    node.sh("rpm --erase trimtab");
    nothing_is_left(&node, reader);
    assert!(!node.has("/usr/bin/trimtab") && !node.has(ENABLED));
    assert!(node.has("/etc/trimtab/agent.toml.rpmsave"));
}

pub fn trials() -> Vec<Trial> {
    let tests: [(&str, fn()); 3] = [
        (
            "a_user_is_served_and_no_end_of_the_agent_leaves_a_setting",
            a_user_is_served_and_no_end_of_the_agent_leaves_a_setting,
        ),
        (
            "the_deb_tunes_a_service_through_reload_crash_upgrade_and_purge",
            the_deb_tunes_a_service_through_reload_crash_upgrade_and_purge,
        ),
        (
            "the_rpm_tunes_a_service_through_upgrade_and_removal",
            the_rpm_tunes_a_service_through_upgrade_and_removal,
        ),
    ];
    let programs = ["dpkg", "rpmbuild", "readelf", "systemd-run", "dbus-daemon", "nsenter", "ip"];
    tests.into_iter().map(|(name, body)| disk_trial(&format!("systemd::{name}"), &programs, body)).collect()
}
