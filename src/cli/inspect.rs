//! The commands that describe a configuration, or what one may hold.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};

use super::configuration::Attempt;
use super::{Configuration, Findings, print, report};
use crate::service::{self, Reference};

/// The problems go to standard error, as those of every command do, and then their index is printed.
pub fn validate(configuration: &Configuration) -> Result<()> {
    let Attempt { built, problems } = configuration.first_attempt();
    report(&problems);
    let gap = if problems.to_string().is_empty() { "" } else { "\n" };
    print(format!("{gap}{}", problems.report()))?;
    ensure!(built.is_some(), Findings(String::new()));
    Ok(())
}

#[derive(clap::Args)]
pub struct PrintConfig {
    #[command(flatten)]
    configuration: Configuration,
    #[arg(long, value_enum, default_value_t = Syntax::Yaml)]
    format: Syntax,
    /// Whether secrets are masked
    #[arg(long, value_enum, default_value_t = Mode::Redacted)]
    mode: Mode,
    /// Only a valid configuration is printed, since only its components know what is secret
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    validate: Option<bool>,
}

#[derive(Clone, ValueEnum)]
enum Syntax {
    Yaml,
    Json,
}

#[derive(Clone, PartialEq, ValueEnum)]
enum Mode {
    Redacted,
    Unredacted,
}

impl PrintConfig {
    pub fn run(self) -> Result<()> {
        if self.validate == Some(false) {
            report(
                "warning: --validate=false has no effect: only a valid configuration shows what is secret\n",
            );
        }
        let (document, _) = self.configuration.build()?;
        let settings = document.printable(self.mode == Mode::Unredacted);
        print(match self.format {
            Syntax::Yaml => serde_saphyr::to_string(&settings)?,
            Syntax::Json => serde_json::to_string_pretty(&settings)? + "\n",
        })
    }
}

#[derive(clap::Args)]
pub struct Components {
    #[arg(long, value_enum, default_value_t = Listing::Yaml)]
    format: Listing,
}

#[derive(Clone, ValueEnum)]
enum Listing {
    /// Their names
    Yaml,
    /// All their keys, as a page of the manual
    Markdown,
    /// All their keys, as a JSON Schema for editors
    Schema,
}

impl Components {
    pub fn run(self) -> Result<()> {
        print(match self.format {
            Listing::Yaml => {
                let kinds = service::catalog().into_iter().map(|(kind, types)| (kind, json!(types)));
                serde_saphyr::to_string(&Value::from_iter(kinds))?
            }
            Listing::Markdown => Reference::trace().to_markdown(),
            Listing::Schema => serde_json::to_string_pretty(&Reference::trace().to_schema())? + "\n",
        })
    }
}
