//! Joining the shards of an evaluation.

use std::path::PathBuf;

use scorebound_eval::{BoundsRow, Calls, ClassRow, LikelihoodRow, MeasuredRow, OddRow};

use super::result;
use crate::error::in_file;
use crate::stored::outcome::Draw;
use crate::{About, Outcome, ReportError, ResultFile, Row, Shard};

/// The most missing shards that an error lists.
const MOST_NAMED: usize = 50;

/// The result that one run would have given, from each of its shards once.
pub fn merge(paths: &[PathBuf]) -> Result<ResultFile, ReportError> {
    let refuse = |why: String| Err(ReportError::Merge(why));
    let mut shards: Vec<(Shard, &PathBuf, ResultFile)> = Vec::new();
    for path in paths {
        if path.is_dir() && !path.join(result::NAME).exists() {
            let has_begun = path.join(result::JOURNAL).exists();
            return Err(in_file(path)(if has_begun {
                "this shard is not finished; run its command again"
            } else {
                "it holds no result; name each shard's own folder, as in shards/*/"
            }));
        }
        let result = ResultFile::read(path)?;
        let shard = result
            .about
            .shard
            .ok_or_else(|| in_file(path)("it is not a shard; shards come from an evaluation with ‘shard’"))?;
        if let Some((_, first, its)) = shards.first()
            && let differences @ [_, ..] = &its.about.differences(&result.about)[..]
        {
            return refuse(format!("{} and {} differ in {}", first.display(), path.display(), differences.join(", ")));
        }
        if let Some((_, twin, _)) = shards.iter().find(|other| other.0 == shard) {
            return refuse(format!(
                "shard {}/{} is given twice: {} and {}",
                shard.index,
                shard.count,
                twin.display(),
                path.display()
            ));
        }
        shards.push((shard, path, result));
    }
    shards.sort_by_key(|shard| shard.0.index);
    let Some((Shard { count, .. }, _, first)) = shards.first().cloned() else {
        return refuse("there is nothing to merge".into());
    };
    let missing = (1..=count).filter(|index| shards.iter().all(|shard| shard.0.index != *index));
    if let missing @ [_, ..] = &missing.take(MOST_NAMED).map(|index| format!("{index}/{count}")).collect::<Vec<_>>()[..]
    {
        return refuse(format!("missing shards: {}", missing.join(", ")));
    }

    let mut about = first.about;
    about.shard = None;
    shards.iter().for_each(|shard| about.absorb(&shard.2.about));
    let calls = shards.iter().fold(Calls::default(), |sum, shard| sum + shard.2.calls);
    let pictures = shards.iter().flat_map(|shard| shard.2.pictures.clone()).collect();
    let outcome = match first.outcome {
        Outcome::Bounds { summary, .. } => joined::<BoundsRow>(shards, &about)?.with_exact(summary.exact),
        Outcome::Samples { .. } => joined::<Draw>(shards, &about)?,
        Outcome::Measures { .. } => joined::<MeasuredRow>(shards, &about)?,
        Outcome::Classification { .. } => joined::<ClassRow>(shards, &about)?,
        Outcome::Outliers { .. } => joined::<OddRow>(shards, &about)?,
        _ => joined::<LikelihoodRow>(shards, &about)?,
    };
    Ok(ResultFile::new(about, calls, outcome).with_pictures(pictures))
}

fn joined<R: Row>(shards: Vec<(Shard, &PathBuf, ResultFile)>, about: &About) -> Result<Outcome, ReportError> {
    let mut all = Vec::new();
    for (shard, path, result) in shards {
        let rows = R::rows(result.outcome).filter(|rows| rows.iter().map(R::index).eq(shard.range()));
        all.extend(rows.ok_or_else(|| in_file(path)("it does not hold the samples of its shard"))?);
    }
    Ok(R::outcome(all, about))
}
