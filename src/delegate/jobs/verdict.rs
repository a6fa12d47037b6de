//! The structured verdict at the end of a reviewer's answer.

use serde::{Deserialize, Deserializer, Serialize};

use crate::base::error::{Error, Result};
use crate::base::wording::variant_name;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Review {
    pub scope: String,
    #[serde(flatten)]
    pub verdict: Option<Verdict>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub verdict: Decision,
    #[serde(default, deserialize_with = "or_default")]
    pub summary: String,
    #[serde(default, deserialize_with = "or_default")]
    pub findings: Vec<Finding>,
    #[serde(default, deserialize_with = "or_default")]
    pub next_steps: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Decision {
    Approve,
    #[serde(alias = "needs_attention")]
    NeedsAttention,
}

/// From worst to mildest.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Critical,
    High,
    #[default]
    Medium,
    Low,
}

impl<'de> Deserialize<'de> for Severity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(
            match or_default::<_, String>(deserializer)?
                .trim()
                .to_lowercase()
                .as_str()
            {
                "critical" | "blocker" => Self::Critical,
                "" | "medium" | "moderate" | "warning" => Self::Medium,
                "low" | "minor" | "info" | "nit" => Self::Low,
                // A word that we do not know must not slip under `--fail-on high`.
                _ => Self::High,
            },
        )
    }
}

/// A model may leave gaps, and they get defaults.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Finding {
    pub severity: Severity,
    title: Option<String>,
    body: Option<String>,
    file: Option<String>,
    line_start: Option<u64>,
    line_end: Option<u64>,
    confidence: Option<f64>,
    recommendation: Option<String>,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Verdict {
    /// The last verdict in a text, bare or in a fence, with its findings sorted.
    pub fn find(text: &str) -> Result<Self> {
        const MOST_TRIES: usize = 2000;
        let objects = text
            .rmatch_indices('{')
            .take(MOST_TRIES)
            .filter_map(|(start, _)| {
                serde_json::Deserializer::from_str(&text[start..])
                    .into_iter::<serde_json::Value>()
                    .next()?
                    .ok()
                    .filter(|object| object.get("verdict").is_some())
            });
        // Prose after the verdict may quote a part of one.
        let object = objects
            .min_by_key(|object| object.get("findings").is_none())
            .ok_or_else(|| Error::unsorted("the reviewer's answer has no JSON verdict"))?;
        let mut verdict: Self = serde_json::from_value(object).map_err(|error| {
            Error::unsorted(format!("the reviewer's verdict is not valid: {error}"))
        })?;
        verdict.findings.sort_by_key(|finding| finding.severity);
        Ok(verdict)
    }

    pub fn render(&self) -> String {
        let mut lines = vec![
            format!("Verdict: {}", variant_name(self.verdict)),
            self.summary.clone(),
            String::new(),
        ];
        for finding in &self.findings {
            let span = match (finding.line_start, finding.line_end) {
                (Some(start), Some(end)) if end > start => format!(":{start}-{end}"),
                (start, _) => start.map(|start| format!(":{start}")).unwrap_or_default(),
            };
            let (title, file) = (
                finding.title.as_deref().unwrap_or("Untitled finding"),
                finding.file.as_deref().unwrap_or("no file"),
            );
            lines.push(format!(
                "[{}] {title} ({file}{span})",
                variant_name(finding.severity)
            ));
            let details = finding.body.clone().into_iter().chain(
                finding
                    .recommendation
                    .iter()
                    .map(|text| format!("Recommendation: {text}")),
            );
            lines.extend(details.map(|text| format!("  {}", text.replace('\n', "\n  "))));
        }
        lines.extend(self.findings.is_empty().then(|| "No findings.".to_owned()));
        lines.extend(self.next_steps.first().map(|_| "\nNext steps:".to_owned()));
        lines.extend(self.next_steps.iter().map(|step| format!("- {step}")));
        lines.join("\n")
    }
}

impl Review {
    pub fn conclude(&mut self, answer: &str) -> Result<()> {
        self.verdict = Some(Verdict::find(answer)?);
        Ok(())
    }

    pub fn render(&self) -> Option<String> {
        Some(format!(
            "{}\n\nScope: {}",
            self.verdict.as_ref()?.render(),
            self.scope
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_quotation_nor_an_odd_word_softens_a_verdict() {
        let findings = r#"[{"severity": "grave"}, {"severity": "Blocker"}]"#;
        let verdict = Verdict::find(&format!(
            r#"{{"verdict": "needs-attention", "findings": {findings}}} Not {{"verdict": "approve"}}."#
        ))
        .unwrap();
        assert_eq!(
            verdict
                .findings
                .iter()
                .map(|finding| finding.severity)
                .collect::<Vec<_>>(),
            [Severity::Critical, Severity::High]
        );
    }

    #[test]
    fn the_last_verdict_counts_and_gaps_get_defaults() {
        let text = r#"Like {"verdict": "approve"}, but: ```json
            {"verdict": "needs-attention", "summary": null, "findings": [{"title": "{a}"}, {"severity": "HIGH", "file": "f", "line_start": 3}]}``` }"#;
        assert!(
            Verdict::find(text)
                .unwrap()
                .render()
                .ends_with("[high] Untitled finding (f:3)\n[medium] {a} (no file)")
        );
        assert!(
            Verdict::find("Looks good").is_err()
                && Verdict::find(r#"{"verdict": "fine"}"#).is_err()
        );
    }
}

#[cfg(test)]
mod properties {
    use super::*;
    use crate::base::properties::{seeded, text_of};
    use proptest::prelude::*;

    proptest! {
            #![proptest_config(seeded())]

            #[test]
            fn broken_json_is_no_verdict(text in text_of("{¦}¦[¦]¦\"¦:¦,¦\"verdict\":¦//¦1")) {
                prop_assert!(Verdict::find(&text).is_err());
            }
    }
}
