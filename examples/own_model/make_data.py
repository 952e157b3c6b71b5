"""Write scikit-learn's breast cancer table to the current folder, as two CSV files."""

from sklearn.datasets import load_breast_cancer

cancer = load_breast_cancer(as_frame=True)
table = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
table = table.sample(frac=1, random_state=0)
table[:469].to_csv("cancer.csv", index=False)
table[469:].to_csv("cancer_new.csv", index=False)
