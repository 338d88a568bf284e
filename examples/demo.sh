#!/bin/sh
# On real tables that scikit-learn ships:
# 1. Fit an additive model of 30 columns and their 435 pairs, recheck the proof that it is optimal,
#    and predict rows that were kept aside, with reasons. Write a report, and the model as SQL.
# 2. Fit one with a log link, and write its relativities as a report and as a rating table.
# 3. Let the default fit choose between the additive network and a blend, and write it as ONNX.
# 4. Prove how near a network's training objective is to the best of all two-layer ReLU networks.
# Usage: sh examples/demo.sh OUTDIR, with surefit[onnx] and its Python on the PATH.
set -eu

examples=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?Give a folder for the files: sh examples/demo.sh OUTDIR}"
cd "$1"

run() {
    printf '\n$'
    for word; do
        case $word in *" "*) printf ' "%s"' "$word" ;; *) printf ' %s' "$word" ;; esac
    done
    echo
    "$@"
}

python "$examples/write_tumours.py"
run surefit fit tumours.csv --target diagnosis --drop id --model additive \
    --increasing "worst radius,worst texture" -o tumours.surefit
run surefit verify tumours.surefit tumours.csv
run surefit score tumours.surefit new_tumours.csv --threshold malignant=0.2
run surefit predict tumours.surefit new_tumours.csv --threshold malignant=0.2 --keep id \
    --reasons 2 -o predictions.csv
run head -n 4 predictions.csv
run surefit report tumours.surefit new_tumours.csv --threshold malignant=0.2 -o report.html
run surefit export tumours.surefit -o tumours.sql

python "$examples/write_diabetes.py"
run surefit fit patients.csv --model additive --loss gamma --increasing bmi,bp
run surefit report patients.surefit patients.csv -o relativities.html
run surefit export patients.surefit -o relativities.xlsx

run surefit fit tumours.csv --target diagnosis --drop id -o default.surefit
run surefit score default.surefit new_tumours.csv
run surefit export default.surefit -o default.onnx

run surefit fit diabetes.csv --model relu --alpha 0.01 --certify global -o optimum.surefit
run surefit verify optimum.surefit diabetes.csv

printf '\nOpen report.html and relativities.html, in %s, in a browser.\n' "$PWD"
