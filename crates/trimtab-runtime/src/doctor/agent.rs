//! Whether this node has an agent.

use std::fmt;

use serde::Serialize;

use crate::agent::client;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentDiagnosis {
    On,
    /// By its policy.
    Off,
    Absent,
}

pub fn agent() -> AgentDiagnosis {
    match client::status() {
        Ok(status) if status.enabled => AgentDiagnosis::On,
        Ok(_) => AgentDiagnosis::Off,
        Err(_) => AgentDiagnosis::Absent,
    }
}

impl fmt::Display for AgentDiagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self {
            AgentDiagnosis::On => "on; it lifts the limits that need root, within this node's policy",
            AgentDiagnosis::Off => "switched off by this node's policy",
            AgentDiagnosis::Absent => "none; with `systemctl enable --now trimtab-agent`, users need no root",
        };
        writeln!(out, "Agent: {state}")
    }
}
