//! From what all segments have yielded to the result.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use hetmr_schemas::partial::Fields;
use hetmr_schemas::reduce::{Fold, Reduce, Reducer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Catalog;
use crate::{Error, Total};

/// The result's fields. Each `collect` field is written to `FIELD.jsonl` among the outputs.
pub fn finish(reduce: &Reduce, catalog: &Catalog, total: &Total) -> Result<Fields, Error> {
    let mut fields = (total.value.finish(reduce, |item| catalog.label(item)))
        .map_err(|error| Error::Input(error.to_string()))?;
    for (field, reducer) in reduce {
        if *reducer == Reducer::Word(Fold::Collect) {
            let name = format!("{field}.jsonl");
            let summary = collect(field, &name, catalog, total)
                .map_err(|error| Error::Unsupported(format!("cannot write {name}: {error}")))?;
            fields.insert(field.clone(), summary);
        }
    }
    Ok(fields)
}

fn collect(field: &str, name: &str, catalog: &Catalog, total: &Total) -> io::Result<Value> {
    let mut file = BufWriter::new(File::create(total.outputs.join(name))?);
    let (mut hash, mut count, mut line) = (Sha256::new(), 0u64, Vec::new());
    total.rows.each(field, &mut |item, text| {
        // A program may print an object's keys in another order each time that it runs.
        let mut value: Value = serde_json::from_str(text)?;
        value.sort_all_objects();
        line.clear();
        writeln!(
            line,
            r#"{{"item":{},"value":{value}}}"#,
            catalog.label(item)
        )?;
        hash.update(&line);
        count += 1;
        file.write_all(&line)
    })?;
    file.flush()?;
    Ok(json!({"file": name, "count": count, "sha256": format!("{:x}", hash.finalize())}))
}
