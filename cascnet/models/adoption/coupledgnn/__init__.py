"""CoupledGNN (Cao et al., WSDM 2020)."""

from cascnet.models.adoption.coupledgnn.model import CoupledGNN

__all__ = ["CoupledGNN"]
