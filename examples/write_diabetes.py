"""Write three columns of the diabetes table, which scikit-learn ships, in standard units."""

from sklearn.datasets import load_diabetes

table = load_diabetes(as_frame=True).frame[["bmi", "bp", "s5", "target"]]
((table - table.mean()) / table.std()).to_csv("diabetes.csv", index=False)
print(f"\nWrote {len(table)} rows to diabetes.csv")
