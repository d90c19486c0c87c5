//! Scoring files as users have them.

use image::{DynamicImage, GrayImage, ImageBuffer, Luma};

use crate::sandbox::{Sandbox, number, repository};

fn picture(seed: u32, side: u32) -> DynamicImage {
    GrayImage::from_fn(side, side, |x, y| [((x * 37 + y * 11 + seed * 71) % 256) as u8].into()).into()
}

fn save(sandbox: &Sandbox, name: &str, picture: &DynamicImage) {
    sandbox.write(name, "");
    picture.save(sandbox.path(name)).unwrap();
}

#[test]
fn a_pictures_score_is_its_own_however_it_is_saved_and_whatever_is_beside_it() {
    let sandbox = Sandbox::new();
    (0..12).for_each(|seed| save(&sandbox, &format!("photos/{seed:02}.png"), &picture(seed, 8)));
    sandbox.json("train --config tiny.toml --data photos --out run");
    assert_eq!(sandbox.json("eval run --data photos --steps 4")["data"]["split"], "test");
    let scores = |source: &str| {
        sandbox.json(&format!("eval run --data {source} --split all --steps 4 --repeats 2 --per-sample scores.csv"));
        let table = sandbox.text("scores.csv");
        assert!(table.starts_with("index,name,elbo,elbo_stderr,log_p_ode,log_p_ode_stderr,bits_per_dim_elbo"));
        table
            .lines()
            .skip(1)
            .map(|line| line.splitn(3, ',').skip(1).map(String::from).collect())
            .collect::<Vec<Vec<String>>>()
    };
    let clean = scores("photos");
    let score = |source: &str| sandbox.json(&format!("eval run --data {source} --steps 4"));
    sandbox.copy(&sandbox.path("photos"), "moved");
    assert_eq!(number(&score("moved")["log_p_ode"]), number(&score("photos/02.png")["log_p_ode"]));
    assert!(score("photos/09.png")["log_p_ode"]["stderr"].is_f64());
    save(&sandbox, "photos/!.png", &picture(50, 8));
    assert!(score("photos")["samples"] == 13 && score("photos")["notes"].to_string().contains("has changed"));

    save(&sandbox, "mixed/=1+1.png", &picture(3, 8).to_luma16().into());
    save(&sandbox, "mixed/a/b.BMP", &picture(5, 8).to_rgb8().into());
    save(&sandbox, "mixed/c.tiff", &picture(99, 8));
    sandbox.write("mixed/.DS_Store", "litter");
    let mixed = scores("mixed");
    assert_eq!([&mixed[0][0], &mixed[1][0]], ["'=1+1.png", "a/b.BMP"]);
    assert_eq!([&mixed[0][1], &mixed[1][1]], [&clean[3][1], &clean[5][1]]);

    save(&sandbox, "mixed/large.png", &picture(0, 16));
    sandbox.fails("eval run --data mixed", 1, "large.png");
    sandbox.fails("eval run --data mixed", 1, "--resize");
    assert_eq!(sandbox.json("eval run --data mixed --resize --steps 4 --out saved")["samples"], 4);
    sandbox.write("mixed/c.tiff", &sandbox.bytes("mixed/c.tiff")[..30]);
    sandbox.fails("eval run --data mixed --resize", 1, "c.tiff");
    save(&sandbox, "mixed/c.tiff", &picture(98, 8));
    sandbox.fails("eval run --data mixed --resize --steps 4 --out saved", 1, "--overwrite");
}

#[test]
fn a_parser_that_trips_on_damaged_bytes_prints_no_panic() {
    let sandbox = Sandbox::new();
    sandbox.write("small.toml", "[network]\nwidth = 2\nblocks = 1\n[output]\nvalid_samples = 0\ngrid_samples = 0");
    let whole =
        std::fs::read(repository().join("crates/scorebound-data/tests/fixtures/hub/data/test-00000-of-00001.parquet"))
            .unwrap();
    for at in 4..60 {
        sandbox.write("set.parquet", [&whole[..at], &[whole[at] ^ 0x0c], &whole[at + 1..]].concat());
        let output = sandbox
            .command("train --config small.toml --data set.parquet --steps 1 --overwrite --out run")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(0 | 1)) && !said.contains("panicked"), "byte {at}: {said}");
    }
}

#[test]
fn a_table_is_modelled_in_its_own_units() {
    let sandbox = Sandbox::new();
    sandbox.write("small.toml", "[network]\nwidth = 16\nblocks = 1\n[training]\nsteps = 5\nbatch_size = 8");
    let in_units = |name: &str, scale: f64| {
        let rows =
            (0..40).map(|row| format!("{},{}\n", scale * (100.0 + f64::from(row).sin()), f64::from(row * row).cos()));
        sandbox
            .write(&format!("{name}.csv"), ["height,weight\n".to_owned()].into_iter().chain(rows).collect::<String>());
        sandbox.json(&format!("train --config small.toml --data {name}.csv --out {name}"));
        let scored = sandbox.json(&format!("eval {name} --data {name}.csv --steps 32"));
        let drawn = sandbox.json(&format!("sample {name} --samples 1 --steps 32 --out {name}-drawn"));
        let bounds = sandbox.json(&format!("eval {name} --bounds --samples 2 --steps 32"));
        let mode = sandbox.json(&format!("modes {name} --from {},0 --lambda 9.5 --lambda-min 9", scale * 100.5));
        assert!((number(&mode["mode"][0]) / scale - 100.5).abs() < 0.1);
        let array = sandbox.bytes(&format!("{name}-drawn/samples.npy"));
        let height = f64::from_le_bytes(array[array.len() - 16..][..8].try_into().unwrap());
        assert!((height / scale - 100.0).abs() < 5.0);
        [&scored["log_p_ode"], &drawn["log_density"], &bounds["r0"]].map(number)
    };
    for (metres, millimetres) in in_units("metres", 1.0).into_iter().zip(in_units("millimetres", 1000.0)) {
        assert!((metres - millimetres - 1000f64.ln()).abs() < 1e-3);
    }
}

#[test]
fn sides_that_keep_a_unet_shallow_get_a_note() {
    let sandbox = Sandbox::new();
    sandbox.write("quick.toml", "[training]\nsteps = 1\nbatch_size = 1\n[output]\nvalid_samples = 1\ngrid_samples = 0");
    for (side, is_shallow) in [(25, true), (30, true), (24, false), (28, false), (9, false)] {
        let printed = sandbox.run(&format!("train --config quick.toml --data digits --image-size {side} --out {side}"));
        assert_eq!(printed[1].contains("shallow"), is_shallow, "{side}");
    }
}

#[test]
fn twelve_bits_of_noise_cost_twelve_bits() {
    let sandbox = Sandbox::new();
    for index in 0..200 {
        let noise = scorebound::diffusion::Noise::new(0).normal("pixels", &[index], 0, 16);
        let levels = noise.iter().map(|value| (value.abs() * 1e7) as u64 as u16 % 4096).collect();
        let picture = ImageBuffer::<Luma<u16>, Vec<u16>>::from_vec(4, 4, levels).unwrap();
        save(&sandbox, &format!("scans/{index:03}.png"), &picture.into());
    }
    sandbox.write("mlp.toml", "[network]\nkind = 'mlp'\n[training]\nsteps = 100\n[output]\ngrid_samples = 0");
    sandbox.run("train --config mlp.toml --data scans --out run");
    let scored = sandbox.json("eval run --data scans");
    assert_eq!(scored["model"]["bin_width"], 2.0 / 4095.0);
    // No model does better than 12, and a Gaussian needs a quarter of a bit more.
    assert!((12.0..12.8).contains(&number(&scored["bits_per_dim_ode"])), "{}", scored["bits_per_dim_ode"]);
}

#[test]
fn a_damaged_file_is_found_before_the_first_step_so_removing_it_costs_nothing() {
    let sandbox = Sandbox::new();
    (0..700).for_each(|seed| save(&sandbox, &format!("photos/{seed:03}.png"), &picture(seed, 8)));
    sandbox.write("photos/351.png", &sandbox.bytes("photos/351.png")[..60]);
    let words = "train --config tiny.toml --data photos --resume --out run";
    sandbox.fails(words, 1, "351.png");
    std::fs::remove_file(sandbox.path("photos/351.png")).unwrap();
    assert_eq!(sandbox.json(words)["steps"], 6);
}

#[test]
fn a_unet_without_a_scheduler_is_fine_tuned_with_one() {
    let sandbox = Sandbox::trained();
    sandbox.run("export run --out pipeline");
    sandbox.copy(&sandbox.path("pipeline/unet"), "net");
    let words = "train --data digits --steps 2 --batch-size 2 --init net --out tuned";
    sandbox.fails(words, 1, "--scheduler");
    assert_eq!(sandbox.json(&format!("{words} --scheduler pipeline/scheduler"))["steps"], 2);
}
