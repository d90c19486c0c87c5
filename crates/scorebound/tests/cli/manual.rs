//! The commands of the README and the recipes of `configs`, at small sizes.

use image::{DynamicImage, RgbImage};

use crate::sandbox::{Sandbox, number, repository};

#[test]
fn the_readmes_commands_run() {
    let sandbox = Sandbox::new();
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let lines = readme
        .split("```")
        .skip(1)
        .step_by(2)
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("scorebound ").or(line.strip_prefix("cargo run --release -- ")));
    let mut count = 0;
    for line in lines.map(|line| line.split('#').next().unwrap()) {
        // The hub's model and the user's photos have stand-ins.
        let line =
            line.replace("hf:google/ddpm-cifar10-32", "checkpoints/digits").replace("photos/", "digits --limit 2");
        let smaller: &[&str] = match line.split(' ').next().unwrap() {
            "train" => &["--steps 3"],
            "eval" if line.contains("--data") => &["--steps 4", "--limit 2"],
            "demo" | "eval" => &["--steps 4", "--samples 2"],
            _ => &[],
        };
        let missing = smaller.iter().filter(|flag| !line.contains(flag.split(' ').next().unwrap()));
        sandbox.run(&missing.fold(line.clone(), |line, flag| format!("{line} {flag}")));
        count += 1;
    }
    assert!(count == 7 && sandbox.text("checkpoints/demo/report.html").contains("Bounds side by side"));
    assert!(sandbox.path("checkpoints/demo/quality/drawn/grid.png").exists());
}

#[test]
fn every_recipe_takes_a_step() {
    let sandbox = Sandbox::new();
    sandbox.copy(&repository().join("checkpoints/fashion-quality"), "checkpoints/fashion-quality");
    for class in 0..10 {
        let name = format!("pictures/{class}/one.png");
        sandbox.write(&name, "");
        DynamicImage::from(RgbImage::from_fn(32, 32, |x, y| [x as u8, y as u8, class].into()))
            .save(sandbox.path(&name))
            .unwrap();
    }
    for name in sandbox.list("configs") {
        let text = sandbox.text(&format!("configs/{name}"));
        if text.contains("gaussian-mixture") {
            assert_eq!(sandbox.json(&format!("schedule bound configs/{name}"))["dim"], 50);
            continue;
        }
        let mut recipe: toml::Table = text.parse().unwrap();
        recipe
            .entry("output")
            .or_insert(toml::Table::new().into())
            .as_table_mut()
            .unwrap()
            .insert("grid_samples".into(), 0.into());
        sandbox.write("recipe.toml", recipe.to_string());
        let data = match () {
            () if text.contains("mlp") => "configs/isotropic.toml",
            () if text.contains("init") => "pictures --split all --resize",
            () => "pictures/0",
        };
        assert_eq!(
            sandbox.json(&format!(
                "train --config recipe.toml --data {data} --steps 1 --batch-size 1 --accumulate 1 --overwrite --out run"
            ))["steps"],
            1
        );
    }
}

#[test]
fn the_committed_models_open_and_are_their_recipes() {
    let sandbox = Sandbox::new();
    for name in ["fashion-elbo", "fashion-quality", "fashion-fourier", "fashion-classes"] {
        sandbox.copy(&repository().join("checkpoints").join(name), name);
        let [recipe, used]: [toml::Table; 2] = [format!("configs/{name}.toml"), format!("{name}/config.toml")]
            .map(|file| sandbox.text(&file).parse().unwrap());
        for (section, keys) in &recipe {
            for (key, value) in keys.as_table().unwrap() {
                assert_eq!(used[section].get(key), Some(value), "{name}: {section}.{key}");
            }
        }
        // R and R^U are positive in truth, and many standard errors from zero for these models.
        let bounds = sandbox.json(&format!("eval {name} --bounds --samples 8"));
        assert!(number(&bounds["bias_bound"]) > 0.0 && number(&bounds["kl_upper"]) > 0.0, "{name}");
    }
}
