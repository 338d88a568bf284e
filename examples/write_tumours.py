"""Write the Wisconsin breast cancer table, which scikit-learn ships, as two CSV files."""

from sklearn.datasets import load_breast_cancer

data = load_breast_cancer(as_frame=True)
table = data.data.assign(diagnosis=data.target_names[data.target]).rename_axis("id")
is_new = table.index % 5 == 0
table[~is_new].to_csv("tumours.csv")
table[is_new].to_csv("new_tumours.csv")
print(f"Wrote {(~is_new).sum()} rows to tumours.csv and {is_new.sum()} to new_tumours.csv")
