"""The classes of `rhoflow.estimators`. Their modules import scikit-learn."""
